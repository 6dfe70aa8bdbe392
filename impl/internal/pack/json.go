package pack

import (
	"bytes"
	"encoding/json"
	"strings"
)

// The first pair keeps an escaped backslash from being read as the start of an escape.
var unescapeSeparators = strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")

// Marshal returns JSON for the database to parse. A SQL_ASCII one refuses an escape that is not of ASCII,
// and package json writes two.
func Marshal(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if bytes.Contains(encoded, []byte(`\u202`)) {
		encoded = []byte(unescapeSeparators.Replace(string(encoded)))
	}
	return encoded, err
}
