package proptest_test

const comparedShare = "steps in a thousand that were compared with the model"

// The least that CI's plans must reach. The seed decides the plans but not the Go client's rotor,
// so each floor is about half of the usual count.
var stepFloors = reach{
	comparedShare: 990,

	"a unique job with CompleteTx": 15, "a unique job enqueued again after its CompleteTx": 15, "a strict key with CompleteTx": 30,
	"CompleteTx in read committed": 30, "CompleteTx in repeatable read": 30, "CompleteTx in serializable": 20,
	"a CompleteTx that lost its lease": 18, "a snapshot too old to decide": 3, "a completion that lost its lease": 50,

	"a rescue": 300, "a rescue behind a longer lease in its lane": 18, "a deadline that passed": 10, "extend": 50,
	"fail as retry": 40, "fail as snooze": 10, "fail as dead": 50, "fail as wait": 45,
	"callback as complete": 16, "callback as fail": 14, "callback as resume": 13,

	"a pack of 100 jobs": 15, "a pack that is full by its bytes": 7, "a pack of unlike jobs": 120, "a parked pack": 30,
	"a carry of a part-finished pack": 12, "a prune": 20, "a prune that was turned away": 3, "packs that lost their stamps": 10,

	"an enqueue from SQL": 140, "a prepared commit": 60, "a rollback after the stamp": 12,
	"a slow commit that was placed late": 70, "a slow commit overtaken from another shard of its key": 18,
	"a lowering with a backlog": 130, "a key claimed from two shards": 200, "a claim with three widths live": 35,

	"a job released from its key's line": 600, "a key filed with no line": 250, "a strict claim of over 256 jobs": 4,
	"a turn between the release lane and others": 35, "a turn on the agenda": 20, "a claim cut short under a rate limit": 40,
	"a duplicate": 140, "a duplicate within a period": 28,

	"promote": 70, "cancel": 75, "retry": 15, "redrive": 20, "discard": 110, "a dead job that maintenance discarded": 15,
	"pause": 8, "move": 30, "MoveQueue": 15, "why": 65, "inspect": 50,
}

var waitFloors = reach{
	comparedShare: 900,

	"a compared wait of enqueue": 11, "a compared wait of complete": 3, "a compared wait of fail": 5, "a compared wait of cancel": 5,
	"a compared wait that outlasted its plan": 12,
}

// In a race the seed decides only what each client does by itself. The floors of what takes two are far lower.
var raceFloors = reach{
	"an enqueue from SQL": 50, "a prepared commit": 20, "a rollback after the stamp": 20, "a pack of unlike jobs": 90, "a pack of 100 jobs": 5,

	"overlapping enqueues": 20, "overlapping claims": 10, "a slow commit that was placed late": 1, "a duplicate": 10,
	"a lowering with a backlog": 10, "a key claimed from two shards": 10, "a job released from its key's line": 50,
	"CompleteTx in read committed": 3, "CompleteTx in repeatable read": 3, "CompleteTx in serializable": 3,
	"a rescue": 4, "extend": 5, "promote": 3, "cancel": 2, "discard": 2, "fail as retry": 3,
	"fail as snooze": 1, "fail as dead": 1, "fail as wait": 1,
	"a prune": 1, "a completion that lost its lease": 1, "a rescue that raced a completion": 1,
}
