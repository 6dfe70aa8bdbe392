package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by ci/dist.sh, so that a binary names the same version as its archive.
var release string

// version is the release, or else what the Go tool stamped on the binary: a tag, or a commit's pseudo-version.
func version() string {
	var stamped string
	if info, ok := debug.ReadBuildInfo(); ok {
		stamped = info.Main.Version
	}
	return cmp.Or(release, stamped, "(devel)")
}

func newVersionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  braid version",
		Args:    takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return a.print(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform}, func(p *page) {
				p.linef("braid %s (%s, %s)", version(), runtime.Version(), platform)
			})
		},
	}
}
