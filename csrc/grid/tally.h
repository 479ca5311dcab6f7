// The evidence of many views, added up for each layer of each cell, and for a gap in its floor.
#pragma once

#include "grid/columns.h"

namespace cbknn::grid {

// navigation/thresholds.py explains them.
struct Scores {
  int hit, miss, most, occupied, clear;
};

class Tally {
 public:
  // Too few views mark a doubtful cell, which others saw free, or a glimpsed one, which none did.
  // A fading cell is open, but some of a mark's score is left.
  enum State : int8_t { kUnseen, kOpen, kFading, kDoubtful, kGlimpsed, kBlocked };
  // A mark that was not within the range can only bear out another.
  enum Flags { kInRange = 1, kInTrench = 2 };
  // x and y of a first cell, and of the one past the last.
  using Box = std::array<int, 4>;

  Tally(const Box& box, const Scores& scores)
      : box_(box),
        width_(box[2] - box[0]),
        height_(box[3] - box[1]),
        rules_(scores),
        cells_(size_t(std::max(width_, 0)) * std::max(height_, 0)) {}

  // One view, newer than the last. `affine` takes a cell's x and y to a place in `columns`, which
  // holds all that it shows of `box`. `marks` are rows of x, y, layer bits, and Flags.
  void add(const Array<uint16_t>& columns, const std::array<double, 6>& affine, const Box& box,
           const Array<int>& marks) {
    if (columns.ndim() != 3 || columns.shape(2) != 2 || marks.size() % 4)
      throw std::invalid_argument("expected columns and marks");
    const Column* seen = reinterpret_cast<const Column*>(columns.data());
    const int rows = int(columns.shape(0)), across = int(columns.shape(1));
    const Box part{std::max(box[0], box_[0]), std::max(box[1], box_[1]), std::min(box[2], box_[2]),
                   std::min(box[3], box_[3])};
    for (const int* mark = marks.data(); mark < marks.data() + marks.size(); mark += 4)
      for (int y = std::max(mark[1] - 1, part[1]); y < std::min(mark[1] + 2, part[3]); ++y)
        for (int x = std::max(mark[0] - 1, part[0]); x < std::min(mark[0] + 2, part[2]); ++x) {
          at(x, y).near |= with_adjacent_layers(mark[2]);
          if (x == mark[0] && y == mark[1]) at(x, y).hit |= mark[2], at(x, y).flags |= mark[3];
        }
    for (int y = part[1]; y < part[3]; ++y)
      for (int x = part[0]; x < part[2]; ++x) {
        const double u = affine[0] * x + affine[1] * y + affine[2];
        const double v = affine[3] * x + affine[4] * y + affine[5];
        const bool inside = u >= 1 && v >= 1 && u < across - 1 && v < rows - 1;
        const Column* column = inside ? seen + int(v) * across + int(u) : nullptr;
        Cell& cell = at(x, y);
        const bool whole = column && cell.scores >= 0 && floor_all_round(column, across);
        update(cell, column ? *column : Column{}, whole && resolves(*column, cell));
      }
  }

  Array<int8_t> states() {
    Array<int8_t> array({height_, width_});
    int8_t* state = array.mutable_data();
    for (int y = box_[1]; y < box_[3]; ++y)
      for (int x = box_[0]; x < box_[2]; ++x) {
        const Cell& cell = at(x, y);
        const Layers layers = cell.scores < 0 ? Layers{} : scores_[cell.scores];
        const int score =
            cell.flags & kInRange ? *std::max_element(layers.begin(), layers.end()) : 0;
        const bool open = cell.clear & kFloor && !(cell.hidden & ~cell.clear) && cell.missing < 2;
        bool contradicted = open;
        for (int layer = 0; score > rules_.clear && layer < kLayers; ++layer)
          contradicted &= layers[layer] <= rules_.clear || cell.clear >> layer & 1;
        *state++ = score >= rules_.occupied ? kBlocked
                   : score > rules_.clear   ? (contradicted ? kDoubtful : kGlimpsed)
                   : open                   ? (score ? kFading : kOpen)
                                            : kUnseen;
      }
    return array;
  }

 private:
  using Layers = std::array<int8_t, kLayers + 1>;
  struct Cell {
    // Of all views.
    uint16_t clear = 0, hidden = 0;
    // The layers whose marks were seen through, with nothing marked in or just over them since.
    uint16_t vacated = 0;
    // Of the present view: its marks in this cell, and in or beside it.
    uint16_t hit = 0, near = 0;
    uint8_t flags = 0;
    // Near views whose floor returned no depth, less those that measured it. Two outweigh far ones.
    int8_t missing = 0;
    int scores = -1;
  };

  static int with_adjacent_layers(int bits) {
    const int layers = bits & ~kFloor;
    return bits | layers >> 1 | (layers << 1 & ~kFloor);
  }

  // From afar, a view measures the floor up to an edge and cannot tell that it ends there.
  static bool floor_all_round(const Column* column, int across) {
    int all = kFloor;
    for (int row : {-across, 0, across})
      for (int aside : {-1, 0, 1}) all &= column[row + aside].clear;
    return all;
  }

  // From afar, the floor seems to go on over a trench.
  static bool resolves(const Column& column, const Cell& cell) {
    return !(cell.flags & kInTrench && column.hidden & kFloor);
  }

  Cell& at(int x, int y) { return cells_[size_t(y - box_[1]) * width_ + x - box_[0]]; }

  void update(Cell& cell, const Column& seen, bool whole_floor) {
    if (cell.hit && cell.scores < 0) cell.scores = int(scores_.size()), scores_.emplace_back();
    if (cell.scores >= 0 && (seen.clear | cell.near))
      rescore(scores_[cell.scores], cell, seen, whole_floor);
    const int told = seen.clear & kFloor ? ~0 : ~seen.hidden;  // silence alone tells nothing
    cell.clear |= seen.clear & told, cell.hidden |= seen.hidden & told;
    if (const int floor = seen.clear & kFloor; floor != (seen.hidden & kFloor))
      cell.missing = std::clamp(cell.missing + (floor ? -1 : 1), 0, 3);
    cell.hit = cell.near = 0;
  }

  void rescore(Layers& scores, Cell& cell, const Column& seen, bool whole_floor) const {
    const int hidden = seen.hidden & ~kFloor, silent = seen.clear & hidden;
    const int floor = seen.clear & kFloor;
    // No ray passes far through the lowest layer, so measured floor speaks for it too. The floor
    // reaches up to an obstacle, and speaks for nothing beside a mark.
    const int by_floor = floor ? (whole_floor * kFloor | 1) & ~hidden & ~cell.near : 0;
    const int passed = (seen.clear & ~silent & ~kFloor) | by_floor;
    // Rays through the foot of a thing graze the floor behind it, and may return nothing. It has
    // gone with the two layers over it if it no longer returns depth itself.
    int gone = passed & cell.vacated, foot = 0;
    for (int layer = 0; layer < kLayers; ++layer)
      if (scores[layer] > rules_.clear) gone |= passed & ~cell.hit & 1 << layer;
    for (int layer = kLayers - 3; layer >= 0; --layer)
      if (((gone | foot) >> (layer + 1) & 3) == 3) foot |= silent & ~cell.near & 1 << layer;
    for (int layer = 0, gone_below = 0; layer <= kLayers; ++layer) {
      const int bit = 1 << layer, score = scores[layer];
      // Things do not float: what stood on something that has gone has gone too, unless this view
      // shows it or is blocked. A view that returns nothing refutes only what no other bore out.
      const bool unseen = !((cell.near | (hidden & ~silent) | kFloor) & bit);
      const bool doubted = floor && silent & bit && score < rules_.occupied;
      const bool faded = unseen && (gone_below > 1 || doubted);
      const bool miss = !(cell.hit & bit) && ((passed | foot) & bit || faded);
      // Noise and drift may put a surface in the next cell, so a mark there bears this one out. Not
      // where there was free space: there it is as likely to be somebody who has walked on.
      const bool hit =
          cell.hit & bit || (cell.near & ~(cell.clear & ~kFloor) & bit && score > rules_.clear);
      scores[layer] = std::clamp(score + (miss ? -rules_.miss : hit * rules_.hit), 0, rules_.most);
      if (miss && score > rules_.clear) cell.vacated |= bit;
      gone_below = miss && cell.vacated & bit ? gone_below + 1 : 0;
    }
    cell.vacated &= ~(cell.hit | (cell.hit & ~kFloor) >> 1);
  }

  const Box box_;
  const int width_, height_;
  const Scores rules_;
  std::vector<Cell> cells_;
  std::vector<Layers> scores_;
};

}  // namespace cbknn::grid
