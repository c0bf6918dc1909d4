package archive

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
)

// Serve does one job for an archiver.Client. The job's own failure goes into the last reply.
func Serve(ctx context.Context, input io.Reader, output io.Writer) error {
	return serve(ctx, input, output, usual)
}

func serve(ctx context.Context, input io.Reader, output io.Writer, p pace) error {
	decoder, encoder := json.NewDecoder(input), json.NewEncoder(output)
	var request archiver.Request
	if decoder.Decode(&request) != nil {
		return errors.New("the request is unreadable") // the error may quote a key
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var feeder archiver.Feeder
	go func() {
		defer cancel() // the agent is gone, or has given up
		for {
			var feed archiver.Feed
			if decoder.Decode(&feed) != nil {
				return
			}
			feeder.Feed(feed)
		}
	}()

	outcome := archiver.Reply{Done: true}
	a, err := open(ctx, request.Client, p)
	if err == nil {
		defer a.Close()
		err = a.do(ctx, request, feeder.Feeds(), &outcome, func(news archiver.Reply) { _ = encoder.Encode(news) }) // the last one tells
	}
	if err != nil {
		outcome.Failure = &archiver.Failure{Message: strings.ReplaceAll(err.Error(), "\n", "; ")}
		if known, is := errors.AsType[*archiver.Failure](err); is {
			outcome.Failure.Kind = known.Kind
		}
	}
	return encoder.Encode(outcome)
}

func (a *Archive) do(ctx context.Context, r archiver.Request, feeds <-chan archiver.Feed, outcome *archiver.Reply, tell func(archiver.Reply)) (err error) {
	progress := func(p archiver.Progress) { tell(archiver.Reply{Progress: &p}) }
	switch {
	case r.Ship != nil:
		err = a.Ship(ctx, *r.Ship, feeds, func(s archiver.Status) { tell(archiver.Reply{Status: &s}) })
	case r.Drain != nil:
		err = a.Drain(ctx, r.Drain.Source, r.Drain.Feed)
	case r.Backup != nil:
		outcome.Backup, err = a.Backup(ctx, *r.Backup, progress)
	case r.Prune != nil:
		outcome.Life, err = a.Prune(ctx, r.Prune.Life, r.Prune.Keep, time.Now())
	case r.Restore != nil:
		outcome.Restored, err = a.Restore(ctx, *r.Restore, progress)
	default:
		outcome.Survey, err = a.Survey(ctx)
	}
	return err
}
