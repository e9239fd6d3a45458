// Package secrets finds passwords, tokens and keys in what Azure lets anyone with read rights see, so that
// imgsync does not copy them into its own records.
//
// A false alarm stops a team's rollout. So a value counts only if it has the shape of a credential, or if it
// stands under a name that says it is one and is no reference, switch or placeholder.
package secrets

import (
	"strings"

	"github.com/tidwall/gjson"
)

// InJSON reports whether a document holds a secret, and the dotted path of the first field that does.
// It looks into strings that hold JSON, XML, scripts or base64. The path holds no part of the secret.
func InJSON(document []byte) (path string, found bool) {
	keys, found := pathTo(InField, "", gjson.ParseBytes(document))
	return strings.Join(keys, "."), found
}

// InField reports whether one named value, such as a tag, holds a secret.
func InField(name, value string) bool {
	return isSecretValue(name, value) || inRemembered(value)
}

const (
	// maxDepth bounds how many encodings within each other are undone.
	maxDepth = 6
	// maxUnzipped bounds what one search takes out of gzip streams. The rest of them is not looked at.
	maxUnzipped = 2 << 20
)

// search is one look at one field.
type search struct{ unzipBudget int64 }

func newSearch() *search { return &search{unzipBudget: maxUnzipped} }

// pathTo returns the keys that lead from a value to the first string in it that matches. name is what the value is called.
func pathTo(matches func(name, text string) bool, name string, value gjson.Result) (keys []string, found bool) {
	if !value.IsObject() && !value.IsArray() {
		return nil, value.Type == gjson.String && matches(name, value.Str)
	}
	value.ForEach(func(key, child gjson.Result) bool {
		if hasCredentialShape(key.Str) {
			found = true // The path ends before this key, since it is the secret.
			return false
		}
		childName := key.Str
		if value.IsArray() {
			childName = name
		} else if strings.EqualFold(childName, "value") {
			childName = nameOfPair(value, name)
		}
		keys, found = pathTo(matches, childName, child)
		if found {
			keys = append([]string{key.String()}, keys...)
		}
		return !found
	})
	return keys, found
}

// nameOfPair names the value of {"name": "DB_PASSWORD", "value": …}, or else of {"dbPassword": {"value": …}}.
func nameOfPair(pair gjson.Result, outerName string) string {
	for _, key := range []string{"name", "Name", "key", "Key"} {
		if name := pair.Get(key); name.Type == gjson.String {
			return name.Str
		}
	}
	return outerName
}

func (s *search) inText(text string, depth int) bool {
	if depth > maxDepth {
		return false
	}
	if isJSON(text) {
		holdsSecret := func(name, value string) bool { return isSecretValue(name, value) || s.inText(value, depth+1) }
		_, found := pathTo(holdsSecret, "", gjson.Parse(text))
		return found
	}
	plain, encoded := splitBase64(text)
	if inPlainText(plain) {
		return true
	}
	for _, data := range encoded {
		if s.inText(s.readable(data), depth+1) {
			return true
		}
	}
	return false
}

func isJSON(text string) bool {
	text = strings.TrimSpace(text)
	return (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) && gjson.Valid(text)
}
