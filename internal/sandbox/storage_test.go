package sandbox_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/imgsync/imgsync/internal/sandbox"
)

func TestARMKnowsTheContainersOfTheBlobService(t *testing.T) {
	simulate(t, sandbox.Options{}, func(c cloud) {
		const containers = "/blobServices/default/containers/"
		c.want("name", c.get(account+containers+"system").Get("name").String(), "system")

		absent := c.send("GET", account+containers+"imgsync", "")
		c.want("status", absent.status, http.StatusNotFound)
		c.want("code", absent.code(), "ContainerNotFound")
		c.want("no account", c.send("GET", account+"2"+containers+"system", "").code(), "ResourceNotFound")
	})
}

func TestARegeneratedKeyEndsItselfAndItsSignatures(t *testing.T) {
	simulate(t, sandbox.Options{}, func(c cloud) {
		options := &blob.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: c.Transport()}}}
		withKey := func(key string) *blob.Client {
			credential := value(blob.NewSharedKeyCredential("acct", key))
			return value(blob.NewClientWithSharedKeyCredential(blobs+"good.vhd", credential, options))
		}
		refused := func(client *blob.Client) bool {
			_, err := client.GetProperties(t.Context(), nil)
			return bloberror.HasCode(err, bloberror.AuthenticationFailed)
		}
		old := c.Blob().Keys("acct")
		signed := value(withKey(old[0]).GetSASURL(sas.BlobPermissions{Read: true}, time.Now().Add(time.Hour), nil))
		withSAS := value(blob.NewClientWithNoCredential(signed, options))
		c.want("the SAS before", refused(withSAS), false)

		fresh := c.must("POST", account+"/regenerateKey", `{"keyName": "key1"}`).Get("keys.0.value").String()
		c.want("the old key", refused(withKey(old[0])), true)
		c.want("its SAS", refused(withSAS), true)
		c.want("the new key", refused(withKey(fresh)), false)
		c.want("the other key", refused(withKey(old[1])), false)
		c.want("no such key", c.send("POST", account+"/regenerateKey", `{"keyName": "key3"}`).status, http.StatusBadRequest)
	})
}
