// The sets of witnesses that agree with one another; see estimation/consensus.py.
#pragma once

#include <Eigen/Dense>
#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace cbknn::consensus {

using Rows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Witness k says that its rows of `jacobian`, those before ends[k], times the state are its
// `values`, with unit noise. It agrees with a belief if its chi-square is within its gate.
class Search {
 public:
  static constexpr size_t kMostSets = 6;
  static constexpr int kMostRows = 6;  // of one witness

  Search(Eigen::VectorXd mean, Eigen::MatrixXd covariance, Rows jacobian, Eigen::VectorXd values,
         std::vector<int> ends, std::vector<double> gates)
      : prior_{std::move(mean), std::move(covariance)},
        jacobian_(std::move(jacobian)),
        values_(std::move(values)),
        ends_(std::move(ends)),
        gates_(std::move(gates)) {
    const auto size = prior_.mean.size();
    if (prior_.covariance.rows() != size || prior_.covariance.cols() != size ||
        jacobian_.cols() != size || jacobian_.rows() != values_.size() ||
        gates_.size() != ends_.size())
      throw std::invalid_argument("a matrix has the wrong size");
    for (int k = 0; k < int(ends_.size()); ++k)
      if (ends_[k] < first_row(k) || ends_[k] > first_row(k) + kMostRows ||
          ends_[k] > values_.size())
        throw std::invalid_argument("a witness has the wrong number of rows");
  }

  // Each set grows greedily in this order. Every set but the first starts from a witness that no
  // set before it holds. A row has each witness's chi-square from the other members, then 1 for
  // each member, then each one's chi-square from the members before it, then the posterior mean.
  Rows sets(const std::vector<int>& order) const {
    const int count = int(ends_.size());
    if (std::any_of(order.begin(), order.end(), [&](int k) { return k < 0 || k >= count; }))
      throw std::invalid_argument("no such witness");
    Rows found = Rows::Zero(kMostSets, 3 * count + prior_.mean.size());
    size_t made = 0;
    const auto grow = [&](int seed) {
      Belief belief = prior_, trial;
      auto row = found.row(made++);
      const auto admit = [&](int k) {
        const double distance = row[2 * count + k] = update(trial = belief, k);
        row[count + k] = distance < gates_[k] || (k == seed && std::isfinite(distance));
        if (row[count + k]) std::swap(belief, trial);
      };
      if (seed >= 0) admit(seed);
      for (const int k : order)
        if (k != seed) admit(k);
      for (int k = 0; k < count; ++k) row[k] = distance_from_others(belief, k, row[count + k]);
      row.tail(belief.mean.size()) = belief.mean;
    };
    grow(-1);
    for (const int k : order)
      if (made < kMostSets && found.col(count + k).isZero()) grow(k);
    return found.topRows(made);
  }

 private:
  struct Belief {
    Eigen::VectorXd mean;
    Eigen::MatrixXd covariance;
  };

  // One row at a time, which needs no inverse. Returns the chi-square.
  double update(Belief& belief, int witness) const {
    double distance = 0;
    Eigen::VectorXd shared(belief.mean.size());
    for (int r = first_row(witness); r < ends_[witness]; ++r) {
      shared.setZero();
      for (int j = 0; j < shared.size(); ++j)
        if (jacobian_(r, j) != 0) shared += jacobian_(r, j) * belief.covariance.col(j);
      const double spread = 1 + jacobian_.row(r).dot(shared);
      const double innovation = values_[r] - jacobian_.row(r).dot(belief.mean);
      distance += innovation * innovation / spread;
      belief.mean += shared * (innovation / spread);
      for (int j = 0; j < shared.size(); ++j)
        if (shared[j] != 0) belief.covariance.col(j) -= shared * (shared[j] / spread);
    }
    return distance;
  }

  // A member has pulled the belief toward itself, which makes its residual's covariance smaller.
  double distance_from_others(const Belief& belief, int witness, bool member) const {
    using Small = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, kMostRows, kMostRows>;
    const int first = first_row(witness), count = ends_[witness] - first;
    if (!count) return 0;
    const auto H = jacobian_.middleRows(first, count);
    int used = int(H.cols());
    while (used && H.col(used - 1).isZero(0)) --used;
    const auto J = H.leftCols(used);
    const Small residual = values_.segment(first, count) - J.lazyProduct(belief.mean.head(used));
    Small spread = J.lazyProduct(belief.covariance.topLeftCorner(used, used))
                       .eval()
                       .lazyProduct(J.transpose()) *
                   (member ? -1 : 1);
    spread.diagonal().array() += 1 + 1e-6;
    return residual.cwiseProduct(spread.ldlt().solve(residual)).sum();
  }

  int first_row(int witness) const { return witness ? ends_[witness - 1] : 0; }

  Belief prior_;
  Rows jacobian_;
  Eigen::VectorXd values_;
  std::vector<int> ends_;
  std::vector<double> gates_;
};

}  // namespace cbknn::consensus
