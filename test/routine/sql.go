package routine

import (
	"context"
	"fmt"
	"strings"

	"github.com/pgkeel/pgkeel/test/rig"
)

// ask runs SQL as the application, and joins the rows of its first column with spaces.
func (s *scene) ask(ctx context.Context, pod rig.Pod, sql string) (string, error) {
	rows, err := s.Clients.At(pod).Query(ctx, sql)
	return strings.Join(rows, " "), err
}

func (s *scene) value(pod rig.Pod, sql string) (value string) {
	s.Await(fmt.Sprintf("%s to answer %q", pod.Name, sql), func(ctx context.Context) (err error) {
		value, err = s.ask(ctx, pod, sql)
		return err
	})
	return value
}

// awaitValue waits until each of the pods gives that answer.
func (s *scene) awaitValue(pods []rig.Pod, sql, want string) {
	for _, pod := range pods {
		s.Await(fmt.Sprintf("%s to answer %q with %q", pod.Name, sql, want), func(ctx context.Context) error {
			got, err := s.ask(ctx, pod, sql)
			if err != nil {
				return err
			}
			return unless(got == want, "it says %q", got)
		})
	}
}

func (s *scene) superuser(pod rig.Pod, sql string) (output string) {
	s.Do(func() (err error) {
		ctx, cancel := context.WithTimeout(s.Ctx, rig.Short)
		defer cancel()
		output, err = s.Cluster.Superuser(ctx, pod, sql)
		return err
	})
	return output
}

// logFiller writes that many megabytes of WAL, and no data.
func logFiller(megabytes int) string {
	return fmt.Sprintf("SELECT count(pg_logical_emit_message(true, 'filler', repeat('x', 1 << 20))) FROM generate_series(1, %d)", megabytes)
}

// ballast adds that many megabytes of data. Its pages are nearly empty, so that it takes little WAL.
func (s *scene) ballast(megabytes int) { s.Query(s.Primary, rig.Ballast(megabytes)) }

// started says when each server began to run, in the order of the View's pods. The text sorts as the time does.
func (s *scene) started() (times []string) {
	for _, pod := range s.Pods() {
		times = append(times, s.value(pod, "SELECT to_char(pg_postmaster_start_time(), 'YYYYMMDD HH24:MI:SS.US')"))
	}
	return times
}
