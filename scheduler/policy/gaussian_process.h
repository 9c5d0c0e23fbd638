#ifndef LINEAL_SCHEDULER_POLICY_GAUSSIAN_PROCESS_H_
#define LINEAL_SCHEDULER_POLICY_GAUSSIAN_PROCESS_H_

#include <cstddef>
#include <vector>

namespace lineal {

// A model of a function on the unit cube that drifts with time.
class GaussianProcess {
 public:
  struct Point {
    double time = 0;
    std::vector<double> x;
  };

  // Takes the likeliest of a grid of kernels. The values have a mean near 0 and a variance near 1.
  GaussianProcess(std::vector<Point> points, std::vector<double> values);

  // The candidate with the highest upper confidence bound. Later choices take its place as
  // explored.
  size_t Choose(const std::vector<Point>& candidates);

  struct Kernel {
    double length;
    // The correlation between times that are 1 apart.
    double memory;
    // The share of the variance that is noise.
    double noise;
  };

 private:
  std::vector<Point> points_;
  std::vector<double> values_;
  Kernel kernel_ = {};
};

}  // namespace lineal

#endif  // LINEAL_SCHEDULER_POLICY_GAUSSIAN_PROCESS_H_
