package fault

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/pgkeel/pgkeel/test/rig"
)

// CheckArchives restores each cluster that has backups into a new one, after Finish, and finds every acknowledged
// row there. It returns their number.
func (st *Stage) CheckArchives(ctx context.Context) (rows int, err error) {
	for _, subject := range st.subjects {
		if subject.Shape.Gate == nil {
			continue
		}
		s := &rig.Scene{Ctx: ctx, Rig: st.rig, Clients: subject.Clients, Cluster: subject.Cluster}
		s.Settle()
		life := s.AwaitArchived()
		s.Do(func() error {
			if len(life.Windows) > 1 {
				return fmt.Errorf("the archive has holes between %+v", life.Windows)
			}
			return nil
		})
		checkCopy(s, subject.Shape)
		if s.Explain(); s.Err != nil {
			return rows, s.Err
		}
		rows += len(subject.Ledger.Acknowledged())
	}
	return rows, nil
}

func checkCopy(s *rig.Scene, original rig.Shape) {
	shape := rig.Shape{
		Name: original.Name + "-" + strconv.FormatInt(time.Now().Unix(), 36), Instances: 1, Major: original.Major,
		More: fmt.Sprintf("restore: {cluster: %s, store: %s}", original.Name, original.Gate.Store()),
	}
	var restored *rig.Clients
	var view rig.View
	s.Do(func() error {
		cluster, err := s.Rig.Declare(s.Ctx, shape)
		if err != nil {
			return err
		}
		if restored, err = cluster.Clients(s.Ctx); err == nil {
			view, err = restored.Settle(s.Ctx)
		}
		return err
	})
	s.ExpectRows(restored, view.Primary, s.Clients.Ledger.Acknowledged())
	s.Do(func() error {
		shape.Instances = 0
		_, err := s.Rig.Declare(s.Ctx, shape)
		return err
	})
}
