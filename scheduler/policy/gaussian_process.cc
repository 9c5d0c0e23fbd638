#include "scheduler/policy/gaussian_process.h"

#include <Eigen/Cholesky>
#include <cmath>

namespace lineal {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Kernel = GaussianProcess::Kernel;
using Points = std::vector<GaussianProcess::Point>;

// Standard deviations above the mean.
constexpr double kOptimism = 1;

Eigen::Map<const VectorXd> AsVector(const std::vector<double>& values) {
  return {values.data(), std::ssize(values)};
}

MatrixXd Covariance(const Kernel& kernel, const Points& rows, const Points& columns) {
  MatrixXd covariance(rows.size(), columns.size());
  const double forgetting = std::log(kernel.memory);
  for (Eigen::Index j = 0; j < covariance.cols(); ++j) {
    for (Eigen::Index i = 0; i < covariance.rows(); ++i) {
      const double distance = (AsVector(rows[i].x) - AsVector(columns[j].x)).squaredNorm();
      covariance(i, j) =
          (1 - kernel.noise) * std::exp(forgetting * std::abs(rows[i].time - columns[j].time) -
                                        distance / (2 * kernel.length * kernel.length));
    }
  }
  return covariance;
}

Eigen::LLT<MatrixXd> Factorize(const Kernel& kernel, const Points& points) {
  MatrixXd covariance = Covariance(kernel, points, points);
  covariance.diagonal().setOnes();
  return Eigen::LLT<MatrixXd>(covariance);
}

}  // namespace

GaussianProcess::GaussianProcess(Points points, std::vector<double> values)
    : points_(std::move(points)), values_(std::move(values)) {
  double best = -HUGE_VAL;
  for (const double length : {0.15, 0.3, 0.6, 1.2}) {
    for (const double memory : {0.6, 0.85, 0.98}) {
      for (const double noise : {0.05, 0.2, 0.6}) {
        const Kernel kernel = {length, memory, noise};
        const Eigen::LLT<MatrixXd> factors = Factorize(kernel, points_);
        const MatrixXd white = factors.matrixL().solve(MatrixXd(AsVector(values_)));
        const double log_likelihood =
            -white.squaredNorm() / 2 - factors.matrixLLT().diagonal().array().log().sum();
        if (log_likelihood <= best) continue;
        best = log_likelihood;
        kernel_ = kernel;
      }
    }
  }
}

size_t GaussianProcess::Choose(const Points& candidates) {
  const Eigen::LLT<MatrixXd> factors = Factorize(kernel_, points_);
  const MatrixXd white = factors.matrixL().solve(MatrixXd(AsVector(values_)));
  const MatrixXd links = factors.matrixL().solve(Covariance(kernel_, points_, candidates));
  size_t choice = 0;
  double highest = -HUGE_VAL, expected = 0;
  for (Eigen::Index i = 0; i < links.cols(); ++i) {
    const double mean = links.col(i).dot(white.col(0));
    const double variance = std::max(0.0, 1 - kernel_.noise - links.col(i).squaredNorm());
    if (const double bound = mean + kOptimism * std::sqrt(variance); bound > highest) {
      highest = bound;
      expected = mean;
      choice = i;
    }
  }
  // Observing the mean leaves every mean as it is, and lowers the variance nearby.
  points_.push_back(candidates[choice]);
  values_.push_back(expected);
  return choice;
}

}  // namespace lineal
