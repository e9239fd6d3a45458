package blob

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"
)

// Keys returns an account's two keys in base64. They follow from its name, so
// they stay the same when the sandbox is restarted, unless they were regenerated.
func (s *Service) Keys(name string) [2]string {
	a := s.account(name)
	if a == nil {
		a = newAccount(strings.ToLower(name))
	}
	keys := a.keys()
	return [2]string{base64.StdEncoding.EncodeToString(keys[0]), base64.StdEncoding.EncodeToString(keys[1])}
}

// RegenerateKey replaces an account's first (0) or second (1) key. From then on the old key is refused, and so is
// every SAS that it signed. A user delegation SAS does not depend on either key.
func (s *Service) RegenerateKey(name string, index int) {
	a := s.account(name)
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.regenerated[index]++
}

func (a *account) keys() [][]byte {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return [][]byte{accountKey(a.name, 0, a.regenerated[0]), accountKey(a.name, 1, a.regenerated[1])}
}

func accountKey(account string, index, regenerated int) []byte {
	seed := fmt.Sprintf("key%d/%s", index+1, account)
	if regenerated > 0 {
		seed += fmt.Sprintf("/%d", regenerated)
	}
	key := sha512.Sum512([]byte(seed))
	return key[:]
}
