#include <algorithm>
#include <set>

#include "answer/labels.h"
#include "oom/words.h"
#include "report/page.h"

namespace mlog {
namespace {

constexpr size_t kMostPiecesOfPool = 800;
constexpr size_t kHoldersInColour = 7;
constexpr size_t kRowsOfHolders = 10;

// One chunk, or several neighbours that are each too small to see.
struct PoolPiece {
  uint64_t address = 0;
  Bytes bytes = 0;
  Bytes in_use = 0;
  int64_t chunks = 0;
  const ChunkOwner* largest = nullptr;  // Of those in use.
  bool begins_region = false;
  bool in_the_way = false;
};

std::vector<PoolPiece> pool_pieces(const Diagnosis& failure, const std::vector<ChunkOwner>& holders, size_t most) {
  const PoolLayout& layout = failure.layout;
  // Each larger chunk may have a piece of small ones on either side.
  Bytes visible = 0;
  if (holders.size() > most) visible = (layout.in_use + layout.free) / static_cast<Bytes>(most / 2 + 1);
  std::set<uint64_t> in_the_way;
  // With another cause, freeing them would only put the failure off.
  if (failure.cause() == FailureCause::kFragmentation) {
    for (const ChunkOwner& holder : failure.in_the_way) in_the_way.insert(holder.address);
  }
  std::vector<PoolPiece> pieces;
  size_t set_apart = 0;
  for (size_t i = 0; i < holders.size(); ++i) {
    const ChunkOwner& holder = holders[i];
    const bool is_in_the_way = in_the_way.contains(holder.address);
    bool stands_alone = pieces.empty() || std::max(pieces.back().bytes, holder.bytes) > visible;
    if (!stands_alone && set_apart < most / 4 &&
        (layout.begins_region[i] || is_in_the_way != pieces.back().in_the_way)) {
      stands_alone = true;
      ++set_apart;
    }
    if (stands_alone) pieces.push_back({.address = holder.address, .begins_region = layout.begins_region[i]});
    PoolPiece& piece = pieces.back();
    piece.bytes += holder.bytes;
    ++piece.chunks;
    if (is_in_the_way) piece.in_the_way = true;
    if (!layout.chunks[i]->in_use) continue;
    piece.in_use += holder.bytes;
    if (piece.largest == nullptr || holder.bytes > piece.largest->bytes) piece.largest = &holder;
  }
  return pieces;
}

// "dense at train.py:12". Empty if nothing names it.
std::string holder_label(const ChunkOwner& holder, const Names& names) {
  if (holder.kernel.empty()) return "";
  return brief_name(at_place(holder.kernel, names[holder.place()]));
}

Json pool_map(const Diagnosis& failure, const Names& names, size_t thinning) {
  if (!failure.layout.complete || failure.pool <= 0) return nullptr;
  std::vector<std::string> coloured;
  for (const ChunkOwner& holder : failure.holders) {
    if (holder.listed != nullptr || coloured.size() == kHoldersInColour) break;
    const std::string label = holder_label(holder, names);
    if (!label.empty() && std::ranges::count(coloured, label) == 0) coloured.push_back(label);
  }
  const std::vector<ChunkOwner> holders = name_chunks(failure.run.live, failure.layout.chunks, names);
  Json pieces = Json::array();
  for (const PoolPiece& piece : pool_pieces(failure, holders, kMostPiecesOfPool / thinning)) {
    Json& json = pieces.emplace_back(
        Json{{"address", format_address(piece.address)}, {"bytes", piece.bytes}, {"in_use", piece.in_use}});
    if (piece.chunks > 1) json["chunks"] = piece.chunks;
    if (piece.begins_region) json["begins_region"] = true;
    if (piece.in_the_way) json["in_the_way"] = true;
    if (piece.largest == nullptr) continue;
    json["holder"] = holder_label(*piece.largest, names);
    if (const Buffer* buffer = piece.largest->buffer) {
      json["tensor"] = brief_name(tensor_text(buffer->dtype, names[buffer->shape]));
    }
  }
  return {{"requested_bytes", or_null(as_integer(figure_value(failure.request)))},
          {"limit_bytes", or_null(as_integer(figure_value(failure.limit)))},
          {"holders", coloured},
          {"pieces", pieces}};
}

}  // namespace

Json failure_json(const Diagnosis& failure, const Session& session, size_t thinning) {
  Page cause;
  add_failure_cause(cause, session, failure, 1);
  if (failure.in_use && failure.has_dump()) cause.add_table(cause_and_pool_table(failure));
  Page holders;
  add_failure_holders(holders, failure, session.names(), {.top = kRowsOfHolders});
  // Where nothing names the chunks, their sizes are all that there is to go by.
  if (failure.holders.empty() && !failure.layout.chunks.empty()) {
    holders.add_paragraph("The largest chunks:");
    holders.add_table(chunks_answer(session, failure, {.rows = {.sort = "size", .top = kRowsOfHolders}}).csv);
  }
  Json advice = Json::array();
  for (const std::string& sentence : advice_for(failure, session)) advice.push_back(brief_sentence(sentence));
  return {{"cause", blocks_json(cause)},
          {"advice", advice},
          {"holders", blocks_json(holders)},
          {"pool", pool_map(failure, session.names(), thinning)}};
}

}  // namespace mlog
