package impl

import "context"

// Migrate installs or upgrades the schema. It is safe to call again, and from many processes at once.
// A schema that is newer than the library is refused with [ErrSchemaVersion].
func (c *Client) Migrate(ctx context.Context) error {
	return failed("migrate", c.store.Migrate(ctx))
}
