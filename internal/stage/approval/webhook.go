package approval

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"gatehouse/internal/call"
	"gatehouse/internal/config"
	"gatehouse/internal/egress"
	"gatehouse/internal/mcp"
	"gatehouse/internal/store/sql"
)

// notice is the body of a webhook. Slack and Mattermost show its text as it is.
type notice struct {
	Type      string    `json:"type"`
	Text      string    `json:"text"`
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	User      string    `json:"user"`
	Tool      string    `json:"tool"`
	Arguments string    `json:"arguments"`
	Needs     string    `json:"needs"`
	Expires   time.Time `json:"expires"`
}

// asText keeps a name from being read as a link, a mention or formatting in a chat.
var asText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'", "\n", " ")

var retryAfter = []time.Duration{0, time.Second, 5 * time.Second, 30 * time.Second, 2 * time.Minute}

// announce tells the webhook, if there is one, of an approval's new state.
func (d *Desk) announce(tenant string, a *sql.Approval) {
	cfg := d.Config()
	settings := cfg.Approvals
	if settings.Webhook == "" {
		return
	}
	n := notice{
		Type: "approval." + a.State, ID: a.ID, Tenant: tenant, User: a.User, Tool: a.Tool, Expires: a.Expires,
		Arguments: d.Masks.ForLogs().Head(a.Arguments, 2048), Needs: call.Needs(a.Needs).String(),
	}
	n.Text = fmt.Sprintf("The call of `%s` to `%.200s` is %s.", asText.Replace(a.User), asText.Replace(a.Tool), a.State)
	if a.State == Pending {
		n.Text += fmt.Sprintf(" It needs `%s`: `gatehouse approval approve %s`", asText.Replace(n.Needs), a.ID)
	}
	go func() {
		var err error
		client := webhookClient(cfg)
		defer client.CloseIdleConnections()
		id := "msg_" + newID()
		for _, pause := range retryAfter {
			select {
			case <-time.After(pause):
			case <-d.Life.Done():
				return
			}
			if err = deliver(d.Life, client, settings, id, mcp.Marshal(n)); err == nil {
				return
			}
		}
		slog.Warn("could not deliver an approval notice", "approval", n.ID, "error", err)
	}()
}

func webhookClient(cfg *config.Config) *http.Client {
	client := &http.Client{Timeout: 15 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if cfg.Approvals.Guarded {
		guard, _ := egress.NewGuard(cfg.Network()) // it was checked at load
		client.Transport = guard.Transport()
	}
	return client
}

// deliver signs as Standard Webhooks does, so that its libraries can verify.
func deliver(ctx context.Context, client *http.Client, to config.Approvals, id string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.Webhook, bytes.NewReader(body))
	if err != nil {
		return err
	}
	key := []byte(to.Secret)
	if encoded, ok := strings.CutPrefix(to.Secret, "whsec_"); ok {
		if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			key = decoded
		}
	}
	now, mac := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, key)
	_, _ = fmt.Fprintf(mac, "%s.%s.%s", id, now, body)
	req.Header = http.Header{
		"Content-Type": {mcp.JSON}, "Webhook-Id": {id}, "Webhook-Timestamp": {now},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
	res, err := client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // a chat's URL is itself a secret
	}
	defer res.Body.Close()
	if res.StatusCode >= http.StatusMultipleChoices {
		return errors.New(res.Status)
	}
	return nil
}
