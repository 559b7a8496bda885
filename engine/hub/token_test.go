package hub

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// saveLogin writes the files of a browser login, "old", whose token expires after lifetime.
func saveLogin(t *testing.T, lifetime time.Duration) settings {
	s, err := readSettings()
	requireNoError(t, err)
	store := fmt.Sprintf("[oauth-me]\nhf_token = old\nrefresh_token = first\nexpires_at = %d\n\n[oauth-lab]\nhf_token = a=b\n\n", time.Now().Add(lifetime).Unix())
	requireNoError(t, os.WriteFile(s.tokenPath, []byte("old\n"), 0o600))
	requireNoError(t, os.WriteFile(filepath.Join(os.Getenv("HF_HOME"), "stored_tokens"), []byte(store), 0o600))
	return s
}

// requireRefresh makes the server accept only the token that it grants, once, for "first".
func (s *fakeHub) requireRefresh() {
	granted := false
	s.setInterceptor(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/oauth/token" && !granted && r.PostFormValue("grant_type") == "refresh_token" && r.PostFormValue("refresh_token") == "first":
			granted = true
			_, _ = io.WriteString(w, `{"access_token": "new", "refresh_token": "second", "expires_in": 2592000}`)
		case r.Header.Get("Authorization") != "Bearer new":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			return false
		}
		return true
	})
}

func TestFindTokenFollowsVariablePrecedence(t *testing.T) {
	startFakeHub(t).requireRefresh()
	s := saveLogin(t, 2*refreshMargin)
	for _, test := range []struct{ variable, value, expected string }{ // in ascending precedence
		{"HF_TOKEN", "", "old"},
		{"HUGGING_FACE_HUB_TOKEN", "legacy\n", "legacy"},
		{"HF_TOKEN", "current", "current"},
		{"HF_PROFILE", "lab", "a=b"},
		{"HF_PROFILE", "absent", ""},
	} {
		t.Setenv(test.variable, test.value)
		if token := s.findToken(t.Context()); token != test.expected {
			t.Errorf("%s=%q: token %q, expected %q", test.variable, test.value, token, test.expected)
		}
	}
}

func TestExpiredLoginIsRefreshedOnceAndSaved(t *testing.T) {
	startFakeHub(t).requireRefresh()
	s := saveLogin(t, -time.Hour)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if _, err := Model(t.Context(), testID, nil); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	saved := readLogin(s.tokenPath, "")
	if saved.token != "new" || saved.fields["refresh_token"] != "second" || saved.needsRefresh() || saved.store["oauth-lab"]["hf_token"] != "a=b" {
		t.Errorf("the saved login is %+v", saved)
	}

	// The server now rejects the first refresh token.
	saveLogin(t, time.Hour)
	if token := s.findToken(t.Context()); token != "old" || readLogin(s.tokenPath, "").fields["refresh_token"] != "first" {
		t.Errorf("a failed refresh gave the token %q, or changed the files", token)
	}
}
