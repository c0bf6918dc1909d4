package postgres

import (
	"context"
	"errors"
	"os/exec"
	"regexp"
)

// Rejection is what PostgreSQL has against a parameter or a rule.
type Rejection string

func (r Rejection) Error() string { return string(r) }

// Check has PostgreSQL parse the parameters, so that one it rejects never meets a restart.
func (i *Instance) Check(ctx context.Context, parameters map[string]string) error {
	const trial = "trial.conf"
	trialInstance := *i
	trialInstance.Data = i.Run // there may be no data yet
	if err := errors.Join(i.write(autoFile, nil), i.write(trial, trialInstance.settings(Config{Parameters: parameters}, nil))); err != nil {
		return err
	}
	output, err := trialInstance.run(ctx, "", "postgres", "-C", "port", "--config-file="+i.path(trial))
	if _, ran := errors.AsType[*exec.ExitError](err); !ran {
		return err
	}
	// Its first complaint names the parameter. Round it are a time stamp and a path, which would differ each time.
	if match := complaint.FindStringSubmatch(output); match != nil {
		return Rejection(match[1])
	}
	return Rejection(err.Error())
}

var complaint = regexp.MustCompile(`(?m)(?:LOG|FATAL):  (.*?)(?: in file .*)?$`)

// CheckHBA has a running server parse the rules. It would ignore a file with one bad line, and then let nobody in
// after a failover. Running is the configuration to leave in place.
func (s *Server) CheckHBA(ctx context.Context, rules []string, running Config) error {
	if err := s.instance.write(hbaFile, []byte(Config{Open: true, HBA: rules}.hba())); err != nil {
		return err
	}
	session := s.Session()
	defer session.Close()
	faults, err := rows[struct{ Error string }](ctx, session, `select error from pg_hba_file_rules where error is not null`)
	if len(faults) > 0 {
		err = Rejection("hba: " + faults[0].Error)
	}
	return errors.Join(err, s.instance.write(hbaFile, []byte(running.hba())))
}
