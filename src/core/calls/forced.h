#pragma once

#include "core/calls/tracer.h"
#include "core/ledger/ledger.h"
#include "core/model/notice.h"

// Volumes that were taken from a node which had not unmounted them. Unless that node was off, it
// may have written beside the next one, so the operator is told for a day.
namespace shim::core {

// `node` is as the operator knows it.
void NoteForced(Ledger& ledger, const Tracer& tracer, const std::string& volume_id,
                const std::string& node);
std::vector<Notice> ForcedNotices(const Ledger& ledger);
void ExpireForced(Ledger& ledger);

}  // namespace shim::core
