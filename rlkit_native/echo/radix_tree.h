// A radix tree of token sequences. rlkit/kernels/radix.py defines what it does.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "echo/views.h"

namespace rlkit::echo {

class RadixTree {
 public:
  using Run = std::vector<std::int64_t>;

  std::size_t size() const { return size_; }
  std::size_t match(Integers tokens) const { return walk(tokens).matched; }
  Run slots(Integers tokens) const;

  // Returns how many tokens were there already. `slots` is as long as `tokens`.
  std::size_t insert(Integers tokens, Integers slots);

  // Returns the freed slots, or nothing if the sequence was not inserted.
  std::optional<Run> remove(Integers tokens);

 private:
  // Nodes refer to each other by their place in one vector, so a deep tree is freed in a loop.
  using Id = std::size_t;

  struct Node {
    Run tokens, slots;                    // the run that leads here from the parent
    std::map<std::int64_t, Id> children;  // by their first token
    std::size_t ends = 0;                 // how many inserted sequences end here
  };

  struct Walk {
    std::vector<Id> path{0};
    std::size_t matched = 0;    // along the whole path
    std::size_t unmatched = 0;  // of the last node's tokens
  };

  Walk walk(Integers tokens) const;
  Run slots_along(std::span<const Id> path) const;
  Id add(Integers tokens, Integers slots);
  void split(Id id, std::size_t tail_length);

  std::vector<Node> nodes_ = std::vector<Node>(1);  // the root comes first
  std::vector<Id> unused_;
  std::size_t size_ = 0;
};

}  // namespace rlkit::echo
