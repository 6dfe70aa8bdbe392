package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/braid/braid/impl"
)

func newMigrateCommand(a *app) *cobra.Command {
	var (
		printOnly bool
		from      int
	)
	migrate := a.connected(func(ctx context.Context, client *impl.Client, _ []string) error {
		if err := client.Migrate(ctx); err != nil {
			return err
		}
		return a.print(map[string]string{"schema": a.schema}, func(p *page) { p.linef("schema %q is up to date", a.schema) })
	})
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Install or upgrade the schema",
		Long: `Install or upgrade the schema. It is safe to run again, and from many processes
at once. An upgrade waits for the transactions in its way, and logs them.`,
		Example: `  braid migrate
  braid migrate --schema jobs
  braid migrate --print > install.sql
  braid migrate --print --from 1 | psql -v ON_ERROR_STOP=1 app`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case printOnly:
				return printMigration(a, from)
			case cmd.Flags().Changed("from"):
				return usagef("--from needs --print; a migration finds the database's version by itself")
			}
			return migrate(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the SQL, and connect to no database")
	cmd.Flags().IntVar(&from, "from", 0, "with --print, print an upgrade from this schema `version`")
	return cmd
}

func printMigration(a *app, from int) error {
	client, err := impl.New(nil, impl.WithSchema(a.schema))
	if err != nil {
		return err
	}
	sql, err := client.MigrationSQL(from)
	if err != nil {
		return err
	}
	if a.json {
		return a.print(map[string]string{"schema": a.schema, "sql": sql}, nil)
	}
	_, err = fmt.Fprint(a.stdout, sql) // not as a page, which would lay out its tabs
	return err
}
