package hub

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

const (
	// refreshMargin is how long before its expiry a browser login's token is refreshed.
	refreshMargin = 24 * time.Hour
	// oauthClientID is the public ID under which `hf auth login` obtains refresh tokens.
	oauthClientID = "26be6b09-91c5-47da-9861-d2d2bb7a7e36"
)

// findToken returns the token that huggingface_hub would send, or "". If refreshing a
// browser login fails, it returns the old token, which may still be valid.
func (s settings) findToken(ctx context.Context) string {
	profile := os.Getenv("HF_PROFILE")
	token := strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")))
	if token != "" && profile == "" {
		return token
	}
	saved := readLogin(s.tokenPath, profile)
	if !saved.needsRefresh() {
		return saved.token
	}

	// A refresh token may be valid only once, so take huggingface_hub's lock and read again.
	ctx, cancel := context.WithTimeout(ctx, s.stallTimeout)
	defer cancel()
	lock := flock.New(saved.storePath+".lock", flock.SetPermissions(0o664))
	if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
		return saved.token
	}
	defer lock.Close()
	saved = readLogin(s.tokenPath, profile)
	if saved.needsRefresh() {
		if err := saved.refreshToken(ctx, s.endpoint); err != nil {
			fmt.Fprintf(warnings, "cannot refresh the Hub login: %v; if access is denied, run `hf auth login`\n", err)
		}
	}
	return saved.token
}

// A login holds the credentials that `hf auth login` saved.
type login struct {
	token                string
	tokenPath, storePath string
	active               bool                         // the file at tokenPath holds token
	store                map[string]map[string]string // the sections of the INI file at storePath
	fields               map[string]string            // token's section of store, or nil
}

// readLogin returns the login of a profile, or the active one if profile is "".
// Missing files give an empty token: most users have none.
func readLogin(tokenPath, profile string) *login {
	l := &login{tokenPath: tokenPath, storePath: filepath.Join(filepath.Dir(tokenPath), "stored_tokens")}
	// Read in the reverse of the write order, so that a concurrent refresh is detected.
	store, _ := os.ReadFile(l.storePath)
	active, _ := os.ReadFile(tokenPath)
	activeToken := strings.TrimSpace(string(active))
	l.store = parseINI(string(store))
	l.token = activeToken
	if profile != "" {
		l.token = l.store["oauth-"+profile]["hf_token"]
	}
	l.active = l.token == activeToken
	for _, fields := range l.store {
		if l.token != "" && fields["hf_token"] == l.token {
			l.fields = fields
		}
	}
	return l
}

func (l *login) needsRefresh() bool {
	expiry, err := strconv.ParseInt(l.fields["expires_at"], 10, 64)
	return err == nil && l.fields["refresh_token"] != "" && time.Until(time.Unix(expiry, 0)) < refreshMargin
}

// refreshToken exchanges the refresh token (RFC 6749, section 6) and saves the result.
func (l *login) refreshToken(ctx context.Context, endpoint *url.URL) error {
	form := url.Values{
		"grant_type":    {"refresh_token"},
		"refresh_token": {l.fields["refresh_token"]},
		"client_id":     {cmp.Or(os.Getenv("HF_DEVICE_CODE_OAUTH_CLIENT_ID"), oauthClientID)},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.String()+"/oauth/token", strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultTransport.RoundTrip(request) // which follows no redirect
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var grant struct {
		AccessToken  string `json:"access_token"`
		RefreshToken string `json:"refresh_token"`
		ExpiresIn    int64  `json:"expires_in"`
	}
	if err := json.UnmarshalRead(io.LimitReader(response.Body, maxJSONBytes), &grant); err != nil || grant.AccessToken == "" {
		return fmt.Errorf("%s returned %d without an access token", endpoint.Host, response.StatusCode)
	}
	l.token = grant.AccessToken
	l.fields["hf_token"] = l.token
	l.fields["refresh_token"] = cmp.Or(grant.RefreshToken, l.fields["refresh_token"])
	delete(l.fields, "expires_at")
	if grant.ExpiresIn > 0 {
		l.fields["expires_at"] = strconv.FormatInt(time.Now().Unix()+grant.ExpiresIn, 10)
	}
	return l.save()
}

func (l *login) save() error {
	if l.active {
		if err := renameio.WriteFile(l.tokenPath, []byte(l.token), 0o600); err != nil {
			return err
		}
	}
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(l.store)) {
		text = fmt.Appendf(text, "[%s]\n", name)
		for _, key := range slices.Sorted(maps.Keys(l.store[name])) {
			text = fmt.Appendf(text, "%s = %s\n", key, l.store[name][key])
		}
		text = append(text, '\n')
	}
	return renameio.WriteFile(l.storePath, text, 0o600)
}

// parseINI reads the form that Python's configparser writes, into fields by section.
func parseINI(text string) map[string]map[string]string {
	sections := map[string]map[string]string{}
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") {
			fields = map[string]string{}
			sections[line[1:len(line)-1]] = fields
		} else if key, value, ok := strings.Cut(line, "="); ok {
			fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return sections
}
