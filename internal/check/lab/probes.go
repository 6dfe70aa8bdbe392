package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/braid/braid/internal/check/mutate"
)

// A probe leaves a file, since that outlasts a rollback, a process and a database.
const (
	sqlProbe = `
DO $install$ BEGIN IF to_regnamespace('probe') IS NULL THEN
  CREATE SCHEMA probe;
  GRANT USAGE ON SCHEMA probe TO PUBLIC;
  CREATE FUNCTION probe.reached(p_name text) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER AS $$
  BEGIN
    IF (pg_stat_file('%[1]s/' || p_name, true)).size IS NULL THEN
      EXECUTE format('COPY (SELECT) TO %%L', '%[1]s/' || p_name);
    END IF;
    RETURN true;
  END $$;
END IF; END $install$;
`
	goProbe = `package worker

import "os"

func reached(name string) {
	if _, err := os.Stat(os.Getenv(%[1]q) + "/../reached/" + name); err != nil {
		_ = os.WriteFile(os.Getenv(%[1]q)+"/../reached/"+name, nil, 0o600)
	}
}
`
)

func (b *Bench) reachedDir() string { return filepath.Join(b.dir, "reached") }

// siteOf names the place of a fault's probe, which others may share.
func siteOf(f mutate.Fault) string { return fmt.Sprint(filepath.Base(f.Path), "@", f.Probe[0].Start) }

// LoadProbes loads an engine that has none of the faults, but notes which of them it would have met.
func (b *Bench) LoadProbes(faults []mutate.Fault) error {
	const appliedFirst = mutate.SQLDir + "/90_objects.sql"
	splices, probed := map[string][]mutate.Splice{appliedFirst: {{Text: fmt.Sprintf(sqlProbe, b.reachedDir())}}}, map[string]bool{}
	for _, f := range faults {
		if site := siteOf(f); !probed[site] {
			probed[site] = true
			for _, s := range f.Probe {
				s.Text = strings.ReplaceAll(s.Text, mutate.ProbeName, site)
				splices[f.Path] = append(splices[f.Path], s)
			}
		}
	}
	files := map[string]string{mutate.WorkerDir + "/reached.go": fmt.Sprintf(goProbe, sqlVariable)}
	for path, list := range splices {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		files[path] = mutate.Apply(string(text), list...)
	}
	//nolint:gosec // the server writes here, as another user
	return errors.Join(os.MkdirAll(b.reachedDir(), 0o700), os.Chmod(b.reachedDir(), 0o777), b.Load(Variant{Files: files}))
}

// Reached returns the IDs of the faults that were met since its last call.
func (b *Bench) Reached(faults []mutate.Fault) (ids []string, err error) {
	sites, err := os.ReadDir(b.reachedDir())
	for _, f := range faults {
		if slices.ContainsFunc(sites, func(site os.DirEntry) bool { return site.Name() == siteOf(f) }) {
			ids = append(ids, f.ID)
		}
	}
	for _, site := range sites {
		err = errors.Join(err, os.Remove(filepath.Join(b.reachedDir(), site.Name())))
	}
	return ids, err
}

// With returns the engine with a fault. A lock that is dropped in Go shows only to the race detector.
func With(f mutate.Fault) (Variant, error) {
	text, err := os.ReadFile(f.Path)
	if err != nil {
		return Variant{}, err
	}
	return Variant{
		Files: map[string]string{f.Path: mutate.Apply(string(text), f.Change)},
		Race:  f.Rule == mutate.DropLock && f.Definition == "",
	}, nil
}
