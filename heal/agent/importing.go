package agent

import (
	"context"
	"errors"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/origin"
)

func (a assignment) take(context.Context, origin.Import, *origin.Keys) (member.Work, error) {
	return member.Work{}, errors.New("this agent cannot import")
}
