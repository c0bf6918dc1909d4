// Package clouds adds Azure Blob Storage and Google Cloud Storage to package store. Their libraries are large, so
// only the programs import it.
package clouds

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/gcp"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/pgkeel/pgkeel/heal/archive/store"
)

func init() {
	store.Drivers["azblob"], store.Drivers["gs"] = openAzure, openGoogle
}

func transport(tune func(*http.Transport)) *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	tune(t)
	return t
}

func portable(opened *blob.Bucket, code func(error) string) store.Bucket {
	remove := func(ctx context.Context, key string) error { return opened.Delete(ctx, key) }
	return store.Bucket{Bucket: opened, Code: code, Remove: remove, Put: func(ctx context.Context, key string, content []byte) error {
		// A buffer that just holds the object makes it one request, and spares the libraries' 16 MB.
		return opened.WriteAll(ctx, key, content, &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: len(content) + 1, MaxConcurrency: 1})
	}}
}

func openAzure(ctx context.Context, name string, access store.Access, tune func(*http.Transport)) (store.Bucket, error) {
	client, err := azureClient(name, access, azcore.ClientOptions{Transport: &http.Client{Transport: transport(tune)}})
	if err != nil {
		return store.Bucket{}, err
	}
	opened, err := azureblob.OpenBucket(ctx, client, nil)
	return portable(opened, func(err error) string {
		if refusal, is := errors.AsType[*azcore.ResponseError](err); is {
			return cmp.Or(refusal.ErrorCode, http.StatusText(refusal.StatusCode))
		}
		return ""
	}), err
}

func azureClient(name string, access store.Access, options azcore.ClientOptions) (*container.Client, error) {
	account := strings.TrimSpace(cmp.Or(access.Keys.ID, os.Getenv("AZURE_STORAGE_ACCOUNT")))
	if account == "" && access.Endpoint == "" {
		return nil, errors.New("name the storage account in the credentials, or give its endpoint")
	}
	address, err := url.JoinPath(cmp.Or(access.Endpoint, "https://"+account+".blob.core.windows.net"), name)
	if err != nil {
		return nil, err
	}
	if key := strings.TrimSpace(cmp.Or(access.Keys.Secret, os.Getenv("AZURE_STORAGE_KEY"))); key != "" {
		shared, err := container.NewSharedKeyCredential(account, key)
		if err != nil {
			return nil, err
		}
		return container.NewClientWithSharedKeyCredential(address, shared, &container.ClientOptions{ClientOptions: options})
	}
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, identity, &container.ClientOptions{ClientOptions: options})
}

func openGoogle(ctx context.Context, name string, access store.Access, tune func(*http.Transport)) (store.Bucket, error) {
	network := transport(tune)
	tokens, err := googleTokens(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: network, Timeout: access.Patience}), access.Keys.Secret)
	if err != nil {
		return store.Bucket{}, err
	}
	client, err := gcp.NewHTTPClient(network, tokens)
	if err != nil {
		return store.Bucket{}, err
	}
	var options gcsblob.Options
	if access.Endpoint != "" {
		options.ClientOptions = append(options.ClientOptions, option.WithEndpoint(strings.TrimSuffix(access.Endpoint, "/")+"/storage/v1/"))
	}
	opened, err := gcsblob.OpenBucket(ctx, client, name, &options)
	var inner *storage.Client
	if err == nil && opened.As(&inner) {
		inner.SetRetry(storage.WithPolicy(storage.RetryAlways)) // every write of ours can be repeated
	}
	return portable(opened, func(err error) string {
		if refusal, is := errors.AsType[*googleapi.Error](err); is {
			return http.StatusText(refusal.Code)
		}
		return ""
	}), err
}

// googleTokens takes a service account's file only. The other kinds can name a program to run or an address to ask.
func googleTokens(ctx context.Context, file string) (oauth2.TokenSource, error) {
	if file == "" {
		return google.DefaultTokenSource(ctx, storage.ScopeReadWrite)
	}
	account, err := google.JWTConfigFromJSON([]byte(file), storage.ScopeReadWrite)
	if err != nil {
		return nil, errors.New("the credentials are not the JSON file of a service account")
	}
	return account.TokenSource(ctx), nil
}
