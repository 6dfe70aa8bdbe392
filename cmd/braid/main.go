// Braid is the command line of the Braid job queue. Run "braid help" for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/braid/braid/internal/demo/drill"
)

// forceGrace is how long a command has to tidy up after the second signal.
const forceGrace = 3 * time.Second

func main() {
	drill.WorkIfAsked()

	stopping, forced := watchSignals()
	a := &app{forced: forced, stdout: os.Stdout, stderr: newStatusLine(os.Stderr)}
	cmd, err := refuseUnknownCommands(newRootCommand(a)).ExecuteContextC(stopping)
	a.close()
	if err == nil {
		return
	}
	// Until a command has started, every error is cobra's verdict on the command line.
	if !a.started {
		report(a, err)
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		os.Exit(exitUsage)
	}
	if stopping.Err() != nil && errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted: %w", err)
	}
	report(a, err)
	os.Exit(exitCode(err))
}

// libraryPrefix is how the library's errors begin, which the command line would say twice.
var libraryPrefix = regexp.MustCompile(`(?m)(^|: )braid: `)

func report(a *app, err error) {
	text := libraryPrefix.ReplaceAllString(hidePasswords(err.Error()), "$1")
	fmt.Fprintln(a.stderr, "braid:", printableLines(strings.TrimSpace(text)))
}

// watchSignals returns two contexts: the first SIGINT or SIGTERM ends one, and the second the other.
func watchSignals() (stopping, forced context.Context) {
	stopping, stop := context.WithCancel(context.Background())
	forced, force := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		<-signals
		force()
		time.Sleep(forceGrace)
		fmt.Fprintln(os.Stderr, "braid:", errForced)
		os.Exit(exitFailed)
	}()
	return stopping, forced
}
