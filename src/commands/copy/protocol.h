#pragma once

#include <array>
#include <string_view>

// What the tasks that fill or read a volume have in common with each other, and with the shim that
// runs them.
namespace shim::copy {

// A copy or a restore is made below this folder of its target, in kFiles. Before a name is moved to
// the top, it is noted in kMoved. So a second try knows all that the first has written.
inline constexpr char kPartial[] = ".csi-shim-partial";
inline constexpr char kFiles[] = "volume";
inline constexpr char kMoved[] = "moved";

// At the top of a volume, these are not data. They are neither copied nor in a copy's way.
inline constexpr std::array<std::string_view, 9> kNotData = {
    kPartial,    "lost+found",   ".snapshot",
    ".zfs",      "@eaDir",       "#recycle",
    "#snapshot", "$RECYCLE.BIN", "System Volume Information"};

inline constexpr char kKeyVariable[] = "CSI_SHIM_COPY_KEY";

// Exit statuses.
inline constexpr int kHasData = 70;   // And no part of a copy. Nothing was written.
inline constexpr int kPeerLost = 71;  // The other task knows why.

// The first words of the lines that a task prints.
inline constexpr char kListens[] = "listens";  // PORT
inline constexpr char kSent[] = "sent";        // BYTES TOTAL
inline constexpr char kChecks[] = "checks";
inline constexpr char kCopied[] = "copied";  // FILES BYTES

}  // namespace shim::copy
