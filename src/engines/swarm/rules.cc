#include "engines/swarm/rules.h"

#include "engines/swarm/disks/sizes.h"
#include "engines/swarm/disks/snapshots.h"
#include "engines/swarm/explain/named.h"
#include "engines/swarm/explain/report.h"
#include "engines/swarm/failover/failovers.h"
#include "engines/swarm/failover/hold.h"
#include "engines/swarm/named/holders.h"
#include "engines/swarm/named/records.h"
#include "engines/swarm/repairs/detaches.h"
#include "engines/swarm/repairs/drain.h"
#include "engines/swarm/repairs/pending_attaches.h"
#include "engines/swarm/repairs/placement.h"
#include "engines/swarm/repairs/reconnect.h"
#include "engines/swarm/repairs/replace.h"
#include "engines/swarm/repairs/unused_marks.h"
#include "engines/swarm/repairs/wake.h"
#include "engines/swarm/sharing/evictions.h"
#include "engines/swarm/sharing/grants.h"
#include "engines/swarm/sharing/holders.h"
#include "engines/swarm/sharing/pause.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {

void RunRules(ReconcilePass& pass, const RuleParts& parts) {
  // 1. The ledger catches up with the cluster, because all later rules read it: which nodes have
  //    which CSI IDs, which are fenced, what is attached, and which marks are dead.
  ReconcileNotes(pass);
  NoteKeptDisks(pass);
  ReconcileFailovers(pass, parts.queries);
  ReconcileDetaches(pass);
  ReconcilePendingAttaches(pass);
  ReviewRecords(pass);

  // 2. Those may have found that Swarm skips its calls, and it has to be made to connect.
  ReconcileSentinel(pass);

  // 3. Who gets a volume, and who does not. These go by the occupancy table.
  ReconcileEvictions(pass);
  ReconcileGrants(pass, parts.calls);
  ReconcileHolders(pass);
  ReconcileNamedRecords(pass);
  ReconcileNamedHolders(pass);
  // A record that is to be replaced has no writer to pause for. A failover saves its record long
  // before it pauses, which must not put off that pause. A paused record is not drained.
  ReconcileSavedRecords(pass, {kReplaceRecord, kPauseVolume, kHoldForFailover, kDrainVolume});

  // 4. What Swarm has put in the wrong place, or has stopped working on. Their order does not
  // matter.
  ReconcilePlacement(pass);
  ReconcileUnusedMarks(pass);
  ReconcileGroups(pass);
  FindUnreported(pass);
  parts.deferrals.Reconcile(pass);

  // 5. The operator's commands.
  ReconcileSizes(pass, parts.calls, parts.queries);
  ReconcileVolumeSnapshots(pass, parts.calls);

  // 6. What is left is explained.
  FindDelays(pass);
  TellNodesWhy(pass);
  parts.waiting.Reconcile(pass,
                          [&](const Node& node) { return parts.queries.RecentAnswerOf(node); });

  // 7. Last, because it takes the requests of all the others to their nodes.
  parts.queries.Reconcile(pass);
}

}  // namespace shim::swarm
