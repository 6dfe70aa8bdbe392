package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
)

// Gateway is the URL of whatever delivers the messages. With none, they are printed.
type Gateway string

// Send may be repeated after a crash, so it gives the gateway a key by which to tell.
func (g Gateway) Send(ctx context.Context, id int64, m Message) error {
	if g == "" {
		_, err := fmt.Printf("%q: %q\n", m.Tenant, m.Text)
		return err
	}
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, string(g), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", strconv.FormatInt(id, 10))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the gateway answered %s", response.Status)
	}
	return nil
}
