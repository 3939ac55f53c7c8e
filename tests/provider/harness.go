package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// harness is the test's HTTP server, which keeps the cloud and its ledger across restarts of the provider.
type harness struct{ url string }

// call posts a request as JSON, and decodes the reply into answer unless that is nil.
func (h harness) call(ctx context.Context, operation string, request, answer any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url+"/"+operation, bytes.NewReader(body))
	if err != nil {
		return err
	}
	post.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s: %s", operation, response.Status, reply)
	case answer == nil:
		return nil
	}
	return json.Unmarshal(reply, answer)
}
