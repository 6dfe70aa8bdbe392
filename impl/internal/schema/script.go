package schema

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strings"
	"text/template"
	"time"
)

// scriptPatience is how long printed SQL waits for its locks before it fails.
const scriptPatience = 5 * time.Minute

// Script returns the SQL that brings the schema from a version, 0 for none, to [Version].
func (n Name) Script(from int) (string, error) {
	if from < 0 || from > Version {
		return "", fmt.Errorf("the version to upgrade from must be 0 to %d, not %d", Version, from)
	}
	sql, err := render("script.sql", from, scriptPatience)
	return n.Qualify(sql), err
}

// render fills in one of the templates of install/.
func render(name string, from int, patience time.Duration) (string, error) {
	checksum, err := codeChecksum()
	if err != nil {
		return "", err
	}
	var steps []int
	for version := max(from, 1) + 1; version <= Version; version++ {
		steps = append(steps, version)
	}
	templates, err := template.New("").Funcs(template.FuncMap{"run": runFiles}).ParseFS(files, "install/*.sql")
	if err != nil {
		return "", err
	}
	var sql strings.Builder
	err = templates.ExecuteTemplate(&sql, name, map[string]any{
		"Version": Version, "OldestClient": OldestClient, "Checksum": checksum, "From": from, "Steps": steps, "Patience": patience,
	})
	return sql.String(), err
}

// runFiles returns the PL/pgSQL that executes the files which match a pattern.
func runFiles(pattern string) (string, error) {
	paths, err := fs.Glob(files, pattern)
	if err != nil {
		return "", err
	}
	var sql strings.Builder
	for _, path := range paths {
		text, err := fs.ReadFile(files, path)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&sql, "\n\nv_file := '%s';\nEXECUTE $file$\n%s$file$;", path, text)
	}
	return sql.String(), nil
}

// codeChecksum tells one state of code/ from another.
func codeChecksum() (string, error) {
	code, err := runFiles("code/*.sql")
	return fmt.Sprintf("%x", sha256.Sum256([]byte(code))), err
}
