package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/api"
)

// prompt begins a command. Lines that begin with # are kept as comments, and all others are output.
const prompt = "> "

// Play runs the commands in a script or transcript, and returns the transcript that they give now.
// The error is a *Violation, unless a command could not be read.
func Play(script string, detail Detail) (transcript string, err error) {
	w := &world{detail: detail}
	for line := range strings.Lines(script) {
		line = strings.TrimRight(line, "\r\n")
		if command, ok := strings.CutPrefix(line, prompt); ok {
			if err := w.do(command); err != nil {
				return w.transcript.String(), err
			}
		} else if line == "" || line[0] == '#' {
			w.transcript.WriteString(line + "\n")
		}
	}
	return w.transcript.String(), nil
}

// do runs one command.
func (w *world) do(line string) error {
	if w.detail != Silent {
		w.transcript.WriteString(prompt + line + "\n")
	}
	name, rest, _ := strings.Cut(line, " ")
	command, known := commands[name]
	if !known || (name == "cluster") != (w.random == nil) {
		return fmt.Errorf("%q: a script is one cluster command and then known others", line)
	}
	args := &arguments{world: w, words: strings.Fields(rest)}
	command(w, args)
	if args.bad || len(args.words) > 0 {
		return fmt.Errorf("%q: wrong arguments", line)
	}
	if w.violation != nil {
		return w.violation
	}
	return nil
}

// commands is the language of scripts. A POD is shop-0 to shop-4, a CONTROLLER heal-0 or heal-1, a HOST either.
var commands = map[string]func(*world, *arguments){
	// cluster INSTANCES SEED, where the seed 0 has everything take its usual time.
	"cluster": func(w *world, a *arguments) { w.begin(a.number(maxPods), uint64(a.number(1<<62))) },
	// ready is settle without the story, to open a scenario with.
	"ready":  func(w *world, _ *arguments) { w.quietly(w.settle) },
	"settle": func(w *world, _ *arguments) { w.settle() },
	"status": func(w *world, _ *arguments) { w.status() },
	// wait DURATION
	"wait": func(w *world, a *arguments) { w.wait(a.duration()) },
	// until STEP|swap waits for the next of them to begin, but not for ever.
	"until": func(w *world, a *arguments) {
		w.awaited = a.word()
		w.run(3*failureTimeout, func() bool { return w.awaited == "" })
	},
	"write": func(w *world, _ *arguments) { w.write() },

	// These take a POD. Crash and hang hit PostgreSQL, kill the agent, down and up the node.
	"crash":  onPod((*pod).crash),
	"hang":   onPod((*pod).hang),
	"kill":   onPod((*pod).kill),
	"down":   onPod((*pod).powerOff),
	"up":     onPod((*pod).powerOn),
	"busy":   onPod(func(p *pod) { p.busy = true }),
	"delete": onPod((*pod).delete),
	"cordon": onPod(func(p *pod) { p.cordon(true) }),
	"strand": onPod((*pod).strand),
	// lose POD node|disk|data|volume|identity is for good: the node stays off, the disk keeps failing, or the pod
	// comes back without its data directory, with an empty volume or with another cluster's.
	"lose": func(_ *world, a *arguments) {
		p, how := a.pod(), choice(a, map[string]func(*pod){
			"node": (*pod).loseNode, "disk": (*pod).loseDisk, "data": (*pod).loseData,
			"volume": (*pod).dropClaim, "identity": (*pod).mountForeign,
		})
		if !a.bad {
			p.destroy(how)
		}
	},
	// disk POD full|frozen|failing|sound
	"disk": func(w *world, a *arguments) {
		a.pod().setDisk(choice(a, map[string]member.Disk{
			"full": member.DiskFull, "frozen": member.DiskFrozen, "failing": member.DiskFailing, "sound": "",
		}))
	},

	// cut HOST HOST stops what the first sends to the second.
	"cut": func(w *world, a *arguments) { w.network.cut[a.host()][a.host()] = true; w.rewire() },
	// split HOST... parts them from all the others.
	"split": func(w *world, a *arguments) {
		var apart [hosts]bool
		for len(a.words) > 0 {
			apart[a.host()] = true
		}
		w.split(apart)
	},
	// slow HOST delays its messages, and mend ends all three.
	"slow": func(w *world, a *arguments) { w.network.slow[a.host()] = true },
	"mend": func(w *world, _ *arguments) { w.mend() },

	// These take a CONTROLLER. Blind, lag and see are about its way to the API.
	"stop":  onController((*controller).stop),
	"start": onController((*controller).start),
	"blind": onController(func(c *controller) { c.setBlind(true) }),
	"lag":   onController(func(c *controller) { c.lagging = true }),
	"see":   onController(func(c *controller) { c.lagging = false; c.setBlind(false) }),

	// rollback VERSIONS takes the stored record back, and forget deletes it.
	"rollback": func(w *world, a *arguments) { w.rollBack(a.number(1000)) },
	"forget":   func(w *world, _ *arguments) { w.rollBack(len(w.ledger.records)) },

	// scale INSTANCES
	"scale": func(w *world, a *arguments) {
		w.accept(func(accepted *api.Accepted) { accepted.Spec.Instances = new(int32(a.number(maxPods))) })
	},
	"switchover": onPod((*pod).switchover),
	"update":     func(w *world, _ *arguments) { w.update() },
	"restore":    func(w *world, _ *arguments) { w.restore() },
	// pause all|changes|none
	"pause": func(w *world, a *arguments) {
		w.pause(choice(a, map[string]*api.Pause{"all": {Scope: api.ScopeAll}, "changes": {Scope: api.ScopeChanges}, "none": nil}))
	},

	// rough makes anything slow now and then, and repair ends that and every other fault.
	"rough":  func(w *world, _ *arguments) { w.rough = true },
	"repair": func(w *world, _ *arguments) { w.repair() },
}

func onPod(do func(*pod)) func(*world, *arguments) {
	return func(_ *world, a *arguments) { do(a.pod()) }
}

func onController(do func(*controller)) func(*world, *arguments) {
	return func(w *world, a *arguments) {
		host := a.host()
		a.bad = a.bad || host < maxPods
		do(w.controllers[max(0, host-maxPods)])
	}
}

// arguments reads the words of a command. A bad one gives a zero value, and ends the script afterwards.
type arguments struct {
	*world
	words []string
	bad   bool
}

func (a *arguments) word() (word string) {
	if len(a.words) == 0 {
		a.bad = true
		return ""
	}
	word, a.words = a.words[0], a.words[1:]
	return word
}

func (a *arguments) number(most int) int {
	n, err := strconv.Atoi(a.word())
	if err != nil || n < 0 || n > most {
		a.bad = true
		return 0
	}
	return n
}

func (a *arguments) duration() time.Duration {
	d, err := time.ParseDuration(a.word())
	a.bad = a.bad || err != nil || d < 0
	return d
}

func (a *arguments) host() int {
	name := a.word()
	for host := range hosts {
		if a.hostName(host) == name {
			return host
		}
	}
	a.bad = true
	return 0
}

func (a *arguments) pod() *pod {
	host := a.host()
	a.bad = a.bad || host >= maxPods
	return a.pods[host%maxPods]
}

func choice[T any](a *arguments, among map[string]T) T {
	chosen, ok := among[a.word()]
	a.bad = a.bad || !ok
	return chosen
}

func (w *world) hostName(host int) string {
	if host < maxPods {
		return w.pods[host].name
	}
	return w.controllers[host-maxPods].name
}

func (w *world) podNamed(name string) *pod {
	return w.pods[slices.IndexFunc(w.pods[:], func(p *pod) bool { return p.name == name })]
}

func (w *world) quietly(do func()) {
	if w.detail == Story {
		w.detail = Silent
		defer func() { w.detail = Story }()
	}
	do()
}

// status tells what a user would see: the health, and whether a commit goes through.
func (w *world) status() {
	before := w.ledger.acknowledged
	w.write()
	w.wait(50 * ms)
	commits := "commits go through"
	if w.ledger.acknowledged == before {
		commits = "no commits"
	}
	health := w.api.document.health
	w.tell(Story, "", "= %s, %s, term %d, primary %s", cmp.Or(health.Phase, "no status"), commits, health.Term, cmp.Or(health.Primary, "none"))
	if health.Message != "" {
		w.tell(Story, "", "= %s", health.Message)
	}
}
