package blob

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/imgsync/imgsync/internal/sandbox/faults"
)

const maxClockSkew = 15 * time.Minute

var keysDenied = fail(403, "KeyBasedAuthenticationNotPermitted", "Key based authentication is not permitted on this storage account.")

// authorize checks the request's credential. r is nil for the source of a copy,
// which no shared key can cover.
func (q *request) authorize(r *http.Request) *failure {
	if f := q.checkHubCredential(); f != nil {
		return f
	}
	if q.acct.export {
		if _, ok := q.fault(faults.ExpireGrant); ok {
			q.acct.expired.Store(true)
		}
		if q.acct.expired.Load() {
			return authFailed("the grant has expired or was revoked")
		}
	}
	scheme, credential, _ := strings.Cut(q.header.Get("Authorization"), " ")
	bearer := strings.EqualFold(scheme, "Bearer") && credential != ""
	switch {
	case q.op.traits&bearerOnly != 0 && !bearer:
		return authFailed("only a bearer token is accepted for this operation")
	case q.query.Has("sig"):
		return q.checkSAS()
	case scheme == "" && q.public():
		return nil
	case scheme == "" || q.acct.export:
		return fail(401, "NoAuthenticationInformation", "The request carries no credential that is valid here.")
	case r != nil && q.header.Get("x-ms-version") == "":
		return missingHeader("x-ms-version")
	case bearer:
		return nil
	case scheme == "SharedKey" && r != nil:
		return q.checkSharedKey(r, credential)
	}
	return fail(400, "InvalidAuthenticationInfo", "The authorization header is not well formed.")
}

// public reports whether the container lets anyone make this request.
func (q *request) public() bool {
	c := q.acct.container(q.container)
	if c == nil || q.op.rights != "r" && q.op.rights != "l" {
		return false
	}
	return c.access == "container" || c.access == "blob" && q.op.scope == scopeBlob
}

func (q *request) checkSharedKey(r *http.Request, credential string) *failure {
	if q.acct.settings.Load().DenySharedKey {
		return keysDenied
	}
	name, signature, _ := strings.Cut(credential, ":")
	if name != q.acct.name || !signedBy(q.acct.keys(), q.sharedKeyText(r), signature) {
		return authFailed("the signature does not match")
	}
	sent, err := http.ParseTime(cmp.Or(q.header.Get("x-ms-date"), q.header.Get("Date")))
	if err != nil || time.Since(sent).Abs() > maxClockSkew {
		return authFailed("the request's date is missing or more than 15 minutes off")
	}
	return nil
}

func (q *request) sharedKeyText(r *http.Request) string {
	h := q.header
	var length, date string
	if r.ContentLength > 0 {
		length = strconv.FormatInt(r.ContentLength, 10)
	}
	if h.Get("x-ms-date") == "" {
		date = h.Get("Date")
	}
	lines := []string{
		q.method, h.Get("Content-Encoding"), h.Get("Content-Language"), length, h.Get("Content-MD5"),
		h.Get("Content-Type"), date, h.Get("If-Modified-Since"), h.Get("If-Match"), h.Get("If-None-Match"),
		h.Get("If-Unmodified-Since"), h.Get("Range"),
	}
	var names []string
	for name := range h {
		if strings.HasPrefix(name, "X-Ms-") {
			names = append(names, strings.ToLower(name))
		}
	}
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(strings.Compare(collate.Replace(a), collate.Replace(b)), strings.Compare(b, a))
	})
	for _, name := range names {
		lines = append(lines, name+":"+strings.Join(h.Values(name), ","))
	}
	lines = append(lines, "/"+q.acct.name+cmp.Or(r.URL.EscapedPath(), "/"))
	for _, name := range slices.Sorted(maps.Keys(q.query)) {
		lines = append(lines, strings.ToLower(name)+":"+strings.Join(slices.Sorted(slices.Values(q.query[name])), ","))
	}
	return strings.Join(lines, "\n")
}

// collate gives Azure's order of header names: hyphens do not count, and an
// underscore comes before the digits.
var collate = strings.NewReplacer("-", "", "_", "/")

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func signedBy(keys [][]byte, text, signature string) bool {
	got, err := base64.StdEncoding.DecodeString(signature)
	return err == nil && slices.ContainsFunc(keys, func(key []byte) bool { return hmac.Equal(got, mac(key, text)) })
}
