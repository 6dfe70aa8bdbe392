package tlc

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const counter = `---- MODULE MCCounter ----
EXTENDS Naturals
VARIABLE n
Init == n = 0
Up == n < 2 /\ n' = n + 1
Never == n = 7 /\ n' = 0
Next == Up \/ Never
Spec == Init /\ [][Up]_n
Small == n < 2
Natural == n >= 0
Arrives == <>(n = 2)
====`

func TestVerdicts(t *testing.T) {
	jar, err := Jar(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ name, config, want string }{
		{"passes", "SPECIFICATION Spec\nINVARIANTS Natural", ""},
		{"unexpected violation", "SPECIFICATION Spec\nINVARIANTS Small", "violates Small"},
		{"wrong violation", "\\* Violates: Natural\nSPECIFICATION Spec\nINVARIANTS Small Natural", "must violate Natural, but violates Small"},
		{"no violation", "\\* Violates: Natural\nSPECIFICATION Spec\nINVARIANTS Natural", "must violate Natural, but passes"},
		{"temporal violation", "SPECIFICATION Spec\nPROPERTIES Arrives", "violates Arrives"},
		{"untaken action", "INIT Init\nNEXT Next", "never takes Never"},
		{"failed run", "\\* Violates: Missing\nSPECIFICATION Spec\nINVARIANTS Missing", "TLC exited with"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if err := errors.Join(
				os.WriteFile(filepath.Join(dir, "MCCounter.tla"), []byte(counter), 0o600),
				os.WriteFile(filepath.Join(dir, "Counter.Case.cfg"), []byte(tc.config), 0o600),
			); err != nil {
				t.Fatal(err)
			}
			c, err := Load(dir, "Counter.Case")
			if err != nil {
				t.Fatal(err)
			}
			r, err := Run(t.Context(), jar, c, true)
			if err == nil {
				err = c.Judge(r)
			}
			if (err == nil) != (tc.want == "") || !strings.Contains(fmt.Sprint(err), tc.want) {
				t.Fatalf("got %v, want %q", err, tc.want)
			}
			if err == nil && (r.States != 3 || len(r.Graph.States) != 3 || len(r.Graph.Edges) != 2) {
				t.Errorf("got %d states and the graph %v", r.States, r.Graph)
			}
		})
	}
}

func TestOnlyAJarWithTheRightSumIsKept(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/missing" {
			http.NotFound(w, r)
		} else if _, err := w.Write([]byte(strings.ToUpper(filepath.Base(r.URL.Path)))); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	from := func(name string) source {
		return source{name, fmt.Sprintf("%x", sha256.Sum256([]byte("GOOD"))), func(ctx context.Context) ([]byte, error) {
			return download(ctx, server.URL+"/"+name)
		}}
	}
	dir, bad := t.TempDir(), []source{from("missing"), from("other")}

	_, err := cached(t.Context(), dir, bad)
	for _, want := range []string{"TLA2TOOLS_JAR", "404", "SHA-256"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("no %q in: %v", want, err)
		}
	}
	path, err := cached(t.Context(), dir, append(bad, from("good")))
	if err != nil {
		t.Fatal(err)
	}
	if again, err := cached(t.Context(), dir, bad); again != path {
		t.Errorf("the cache gave %q, %v", again, err)
	}
	if err := os.WriteFile(path, []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := cached(t.Context(), dir, bad); err == nil {
		t.Error("a damaged jar was taken from the cache")
	}
}

func TestEqualValuesFormatAlike(t *testing.T) {
	for text, want := range map[string]string{
		"{3, 1, 2}":                            "{1, 2, 3}",
		"1..3":                                 "{1, 2, 3}",
		"[b |-> <<>>,\n  a |-> \"x, y\"]":      `[a |-> "x, y", b |-> <<>>]`,
		"(<<1, 1>> :> TRUE @@ <<1, 0>> :> {})": "(<<1, 0>> :> {} @@ <<1, 1>> :> TRUE)",
	} {
		if v, err := Parse(text); err != nil || Format(v) != want {
			t.Errorf("%s gives %s, %v; want %s", text, Format(v), err, want)
		}
	}
	for _, text := range []string{"", "{1,", "<<1>> 2", "[a 1]", "1..x"} {
		if v, err := Parse(text); err == nil {
			t.Errorf("%q parsed as %v", text, v)
		}
	}
}
