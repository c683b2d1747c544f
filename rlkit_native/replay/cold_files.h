// Reads cold rows, most of them ahead of need. rlkit/kernels/replay/cold_files.py is its reference.
#pragma once

#include "replay/blocks.h"

namespace rlkit::replay {

class ColdFiles {
 public:
  ColdFiles(const Layout& layout, std::int64_t segment_rows);
  ~ColdFiles();

  void add(Serial start, Segment segment);
  void drop_before(Serial serial);

  // Starts a thread that reads the rows before `stop`, each with its neighbours in its file. The
  // rows of the call before are in hand when this returns.
  void read_ahead(std::vector<Serial> serials, Serial stop, std::size_t before, std::size_t after);
  // Overwrites the columns that come from rows before `stop`: those before the split from `first`,
  // and the rest from `last`.
  void fill(std::span<const Serial> first, std::span<const Serial> last, Serial stop,
            Targets columns);

 private:
  struct Job;

  void finish(bool wanted);
  void copy(const Blocks::Row& row, std::size_t from, std::size_t to, std::size_t at,
            Targets columns) const;

  Format format_;
  Segments segments_;
  std::unique_ptr<Blocks> ready_, coming_;
  Blocks missed_;
  std::shared_ptr<Job> job_;  // fills `coming_`
};

}  // namespace rlkit::replay
