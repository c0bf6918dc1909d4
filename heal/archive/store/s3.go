package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"gocloud.dev/blob/s3blob"
)

func openS3(ctx context.Context, name string, access Access, tune func(*http.Transport)) (Bucket, error) {
	settings, err := awsSettings(ctx, access, awshttp.NewBuildableClient().WithTransportOptions(tune))
	if err != nil {
		return Bucket{}, err
	}
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		if access.Endpoint != "" {
			o.BaseEndpoint = &access.Endpoint
		}
		if o.UsePathStyle = o.BaseEndpoint != nil; access.PathStyle != nil {
			o.UsePathStyle = *access.PathStyle
		}
		// Many compatible stores choke on the newer checksums. All know Content-MD5, which a locked bucket demands.
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes, o.Logger = -1, logging.Nop{}
	})
	// The portable writer would copy each object twice over.
	put := func(ctx context.Context, key string, content []byte) error {
		sum := md5.Sum(content)
		_, err := client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &name, Key: &key, Body: bytes.NewReader(content), ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:])),
		})
		return err
	}
	// The portable one asks first with HEAD, whose 404 has no code.
	remove := func(ctx context.Context, key string) error {
		_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &name, Key: &key})
		return err
	}
	opened, err := s3blob.OpenBucket(ctx, client, name, nil)
	return Bucket{Bucket: opened, Put: put, Remove: remove, Code: s3Code, Missing: "NoSuchKey"}, err
}

// awsSettings looks for a cloud identity only where there are no static keys.
func awsSettings(ctx context.Context, access Access, client aws.HTTPClient) (aws.Config, error) {
	const anyRegion = "us-east-1"
	if keys := access.Keys; keys.Secret != "" {
		return aws.Config{
			Region: cmp.Or(access.Region, os.Getenv("AWS_REGION"), anyRegion), HTTPClient: client,
			Credentials: credentials.NewStaticCredentialsProvider(strings.TrimSpace(keys.ID), strings.TrimSpace(keys.Secret), ""),
		}, nil
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client), config.WithLogger(logging.Nop{}),
		config.WithRegion(access.Region), config.WithDefaultRegion(anyRegion))
	identity := settings.Credentials
	settings.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		found, err := identity.Retrieve(ctx)
		if err != nil && s3Code(err) == "" {
			err = errIdentity
		}
		return found, err
	})
	return settings, err
}

func s3Code(err error) string {
	if refusal, is := errors.AsType[smithy.APIError](err); is {
		return refusal.ErrorCode()
	}
	return ""
}
