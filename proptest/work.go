package proptest

import (
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/braid/braid/internal/check/harness"
	"github.com/braid/braid/traces"
)

// WorkPlans draws plans in which real workers run the jobs, while they are stopped, killed and
// restarted, and answers are lost. A plan is a few scenes, each of which sets up one kind of trouble.
func WorkPlans() *rapid.Generator[*traces.Trace] {
	return rapid.Custom(func(t *rapid.T) *traces.Trace { return workPlan(t, pick(&drawer{t: t}, workScenes...)) })
}

var workScenes = []func(*director){
	(*director).shareCommit, (*director).stopGracefully, (*director).everyday, (*director).crash, (*director).stopHard,
	(*director).loseClaims, (*director).timeOut, (*director).callBack, (*director).cancelRunning, (*director).loseAnswers,
	(*director).workUntilEmpty, (*director).outlastLease, (*director).everyday,
}

func workPlan(t *rapid.T, opening func(*director)) *traces.Trace {
	d := &director{drawer: &drawer{t: t}}
	d.setStage()
	opening(d)
	for range 2 {
		pick(d.drawer, workScenes...)(d)
	}
	if d.periodic {
		d.add(settle, traces.Step{Do: traces.Lose, Client: d.anyWorker(), Of: traces.Commit}, tickMillis(2*traces.PeriodMillis))
	}
	return &traces.Trace{Header: traces.Header{Mode: traces.Work}, Plan: d.plan}
}

// A director draws the scenes of one plan.
type director struct {
	*drawer
	plan []traces.Step
	// alive lists the workers that have been neither stopped nor killed.
	alive             []int
	started, lease    int
	periodic, limited bool
}

var (
	settle     = traces.Step{Do: traces.Settle}
	releaseAll = traces.Step{Do: traces.Release}
	endings    = []traces.Act{
		traces.Succeeds, traces.Fails, traces.RetriesSoon, traces.Snoozes, traces.Panics, traces.Goexits,
		traces.Dies, traces.Waits, traces.Commits, traces.RollsBack,
	}
)

func tickMillis(millis int) traces.Step { return traces.Step{Do: traces.Tick, Millis: millis} }

func (d *director) add(steps ...traces.Step) { d.plan = append(d.plan, steps...) }

func (d *director) setStage() {
	d.queues = []string{"q", "r", "s"}[:pick(d.drawer, 1, 1, 2, 3)]
	d.keys, d.lease = []string{"", "", "a", "b"}, pick(d.drawer, 320, 480)
	d.periodic, d.limited = d.oneIn(5), d.oneIn(4)
	// A prune makes every session plan its queries again, so most plans have none.
	if !d.oneIn(6) {
		d.add(traces.Step{Do: traces.KeepFinished, Seconds: harness.Forever})
	}
	for _, queue := range d.queues {
		if d.oneIn(3) {
			d.add(traces.Step{Do: traces.SetQueue, Queue: queue, Strict: true})
		}
	}
	if d.limited || d.oneIn(2) {
		d.add(traces.Step{Do: traces.SetShards, Queue: "q", Width: pick(d.drawer, 2, 4)})
	}
	if d.limited {
		d.add(traces.Step{Do: traces.Tune, Queue: "q", Rate: 20, Burst: 2 + d.below(3)})
	}
	d.start(pick(d.drawer, 0, 50))
	if d.limited || d.periodic || d.oneIn(2) {
		d.start(pick(d.drawer, 0, 50))
	}
	if d.limited {
		d.spendTokens()
	}
}

func (d *director) worker(stopMillis int) *traces.Worker {
	w := &traces.Worker{
		Queues: map[string]int{}, LeaseMillis: d.lease, StopMillis: stopMillis,
		Connections: pick(d.drawer, 1, 2, 2, 2, 2, 3), AnyKind: d.oneIn(2),
	}
	for _, queue := range d.queues {
		w.Queues[queue] = pick(d.drawer, 1, 2, 3, 5)
	}
	if d.periodic {
		w.Periodic = "q"
	}
	return w
}

func (d *director) start(stopMillis int) {
	d.started++
	d.alive = append(d.alive, d.started)
	d.add(traces.Step{Do: traces.Start, Client: d.started, Worker: d.worker(stopMillis)})
}

func (d *director) anyWorker() int { return pick(d.drawer, d.alive...) }

// takeOut stops or kills a worker.
func (d *director) takeOut(action traces.Action, client int) {
	d.alive = slices.DeleteFunc(d.alive, func(other int) bool { return other == client })
	d.add(traces.Step{Do: action, Client: client})
}

// withStop returns a worker that is alive and stops in that way, starting it if there is none.
func (d *director) withStop(stopMillis int) int {
	for _, s := range d.plan {
		if s.Do == traces.Start && s.Worker.StopMillis == stopMillis && slices.Contains(d.alive, s.Client) {
			return s.Client
		}
	}
	d.start(stopMillis)
	return d.started
}

func (d *director) restartIfNone() {
	if len(d.alive) == 0 {
		d.start(pick(d.drawer, 0, 50))
	}
}

// batch draws an enqueue of jobs that do the given acts, and then up to two more.
func (d *director) batch(n int, first ...traces.Act) traces.Step {
	s := traces.Step{Do: traces.Enqueue, Queue: d.queue()}
	for range n {
		var acts []string
		for _, act := range first {
			acts = append(acts, string(act))
		}
		for range d.below(3) {
			acts = append(acts, string(pick(d.drawer, endings...)))
		}
		d.jobs++
		s.Jobs = append(s.Jobs, traces.NewJob{
			Job: d.jobs, Key: pick(d.drawer, d.keys...), Kind: pick(d.drawer, "", "", traces.Brisk),
			MaxAttempts: pick(d.drawer, 0, 0, 0, 2), Acts: strings.Join(acts, " "),
		})
	}
	return s
}

// fill enqueues more jobs that hold than one worker has room for, and lets them start.
func (d *director) fill() traces.Step {
	s := d.batch(1+2*len(d.alive)+d.below(2), traces.Holds)
	d.add(s, settle)
	return s
}

func (d *director) outlast() traces.Step { return tickMillis(d.lease + d.lease/4) }

func (d *director) everyday() {
	for range 2 {
		s := d.batch(2 + d.below(4))
		for i := range s.Jobs {
			s.Jobs[i].Delay = pick(d.drawer, 0, 0, 0, 0, 1)
			s.Jobs[i].Kind = pick(d.drawer, s.Jobs[i].Kind, s.Jobs[i].Kind, traces.Rare, traces.Timed)
		}
		d.add(s)
	}
	if d.oneIn(3) {
		d.add(traces.Step{Do: traces.SetShards, Queue: d.queue(), Width: 1 + d.below(4)})
	}
	d.add(settle, tickMillis(100), settle)
}

// spendTokens has workers that are idle find jobs in several lanes at once, and more than the limit allows.
func (d *director) spendTokens() {
	d.add(settle)
	for range 4 {
		s := d.batch(2, traces.Succeeds)
		s.Queue, s.Jobs[0].Key, s.Jobs[1].Key = "q", "", ""
		d.add(s)
	}
	d.add(settle, tickMillis(110), settle, tickMillis(60), settle, tickMillis(200), settle, tickMillis(200))
}

func (d *director) outlastLease() {
	d.fill()
	d.add(traces.Step{Do: traces.Lose, Client: d.anyWorker(), Of: traces.Extend}, d.outlast(), settle, releaseAll)
}

func (d *director) stopGracefully() {
	client := d.withStop(0)
	d.fill()
	d.takeOut(traces.Stop, client)
	d.restartIfNone()
	d.add(d.outlast(), d.outlast(), settle, releaseAll, settle)
}

func (d *director) stopHard() {
	client := d.withStop(50)
	d.fill()
	d.takeOut(traces.Stop, client)
	d.restartIfNone()
	d.add(settle, releaseAll)
}

// crash kills a worker, whose jobs are rescued together. Those on their last attempt are then suspects.
func (d *director) crash() {
	s := d.batch(2+2*len(d.alive), traces.Holds, traces.Holds)
	for i := range s.Jobs {
		s.Jobs[i].MaxAttempts = pick(d.drawer, 0, 1, 2, 2)
	}
	d.add(s, settle)
	client := d.anyWorker()
	d.takeOut(traces.Kill, client)
	d.restartIfNone()
	d.add(d.outlast(), settle)
	if d.oneIn(2) {
		d.alive = append(d.alive, client)
		d.add(traces.Step{Do: traces.Revive, Client: client}, settle)
	}
	d.add(releaseAll)
}

func (d *director) cancelRunning() {
	s := d.fill()
	d.add(traces.Step{Do: traces.Cancel, Job: s.Jobs[0].Job}, traces.Step{Do: traces.Cancel, Job: pick(d.drawer, s.Jobs...).Job}, settle, releaseAll)
}

// timeOut has one handler heed its time limit, and one ignore it until it is rescued.
func (d *director) timeOut() {
	heeds, ignores := d.batch(1, traces.Holds), d.batch(1, traces.Ignores)
	heeds.Jobs[0].Kind, ignores.Jobs[0].Kind = traces.Timed, traces.Timed
	if d.oneIn(3) {
		heeds.Jobs[0].Timeout = 1 // the job's own outranks the kind's
	}
	d.add(heeds, settle, ignores, settle, d.outlast(), tickMillis(100), settle, releaseAll)
}

func (d *director) callBack() {
	s := d.batch(4, traces.Waits)
	d.add(s, settle)
	for _, j := range s.Jobs[1:] {
		d.add(traces.Step{Do: traces.Callback, Job: j.Job, As: pick(d.drawer, traces.AsComplete, traces.AsFail, traces.AsResume)})
	}
	d.add(settle, tickMillis(300), settle)
}

func (d *director) loseAnswers() {
	for _, client := range d.alive {
		d.add(traces.Step{Do: traces.Lose, Client: client, Of: traces.Complete}, traces.Step{Do: traces.Lose, Client: client, Of: traces.Fail})
	}
	lost := d.batch(1 + d.below(2))
	lost.Lost = true
	d.add(d.batch(2, traces.Succeeds), d.batch(2, traces.Fails), lost, settle)
}

// loseClaims has jobs rescued up to three times in a row, which makes them suspects.
func (d *director) loseClaims() {
	s := d.batch(3, traces.Holds)
	s.Jobs = s.Jobs[:2] // few enough for one claim
	for i := range s.Jobs {
		s.Jobs[i].Key, s.Jobs[i].MaxAttempts = "", 9
	}
	d.add(settle)
	for round := range pick(d.drawer, 1, 2, 3, 3) {
		for _, client := range d.alive {
			d.add(traces.Step{Do: traces.Lose, Client: client, Of: traces.Claim})
		}
		if round == 0 {
			d.add(s, settle)
		} else {
			d.add(d.outlast(), settle)
		}
	}
	d.add(d.outlast(), settle, releaseAll)
}

func (d *director) shareCommit() {
	s := d.batch(6)
	s.Together, s.Lost = true, !d.oneIn(4)
	d.add(s)
}

func (d *director) workUntilEmpty() {
	d.started++
	w := d.worker(0)
	w.UntilEmpty = true
	d.fill()
	d.add(traces.Step{Do: traces.Start, Client: d.started, Worker: w}, tickMillis(100), settle, releaseAll, settle)
}
