package bench

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

// pgbench is the standard load, at a scale that keeps its clients from queueing on one row.
type pgbench struct {
	program string
	door    door
	options string // PGOPTIONS

	mu        sync.Mutex
	rates     []float64 // transactions in each second
	complaint string
}

func preparePgbench(ctx context.Context, r *rig.Rig, d door) (*pgbench, error) {
	bin, err := lab.PostgresBin(ctx, Major)
	if err != nil {
		return nil, err
	}
	p := &pgbench{program: filepath.Join(bin, "pgbench"), door: d}
	_, err = rig.Output(p.command(ctx, r.Lab.Nodes()[0], "--initialize", "--scale=4"))
	return p, err
}

func (p *pgbench) command(ctx context.Context, from *lab.Node, args ...string) *exec.Cmd {
	cmd := from.Command(ctx, p.program, args...)
	cmd.Env = append(cmd.Environ(), "PGHOST="+p.door.ip, "PGUSER="+p.door.User, "PGPASSWORD="+p.door.Password,
		"PGDATABASE="+p.door.Database, "PGCONNECT_TIMEOUT=2", "PGOPTIONS="+p.options)
	return cmd
}

// start runs the load until stop is called. pgbench quits when it loses its connections, so it is started over.
func (p *pgbench) start(ctx context.Context, from *lab.Node, clients int) (stop func()) {
	p.rates = nil
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := p.run(ctx, from, clients); err != nil {
				_ = rig.Sleep(ctx, 250*time.Millisecond)
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (p *pgbench) run(ctx context.Context, from *lab.Node, clients int) error {
	cmd := p.command(ctx, from, "--no-vacuum", "--time=86400", "--progress=1", "--client="+strconv.Itoa(clients))
	progress, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		p.note(err.Error())
		return err
	}
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		p.note(lines.Text())
	}
	return cmd.Wait()
}

func (p *pgbench) note(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var elapsed, rate float64
	if _, err := fmt.Sscanf(line, "progress: %f s, %f tps", &elapsed, &rate); err != nil {
		p.complaint = line
		return
	}
	p.rates = append(p.rates, rate)
}

// rate is the mean of transactions a second since start. It fails if there were none.
func (p *pgbench) rate() (float64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var sum float64
	for _, rate := range p.rates {
		sum += rate
	}
	if sum == 0 {
		return 0, fmt.Errorf("pgbench has completed nothing; it last said %q", p.complaint)
	}
	return sum / float64(len(p.rates)), nil
}
