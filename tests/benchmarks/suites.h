// Each suite starts its own control plane, measures mutantd and its baselines
// sequentially for `rounds` rounds, and prints a report.

#ifndef TESTS_BENCHMARKS_SUITES_H_
#define TESTS_BENCHMARKS_SUITES_H_

namespace mutant::bench {

// Time to create 100 Mutations of 10 variants, and to update their base.
void RunFleetSuite(int rounds);
// The same with a 20 KB base, with 1,000 Mutations, and with one Mutation of up
// to 1,000 variants.
void RunShapesSuite(int rounds);
// Latency from adding one variant until its Deployment is observed.
void RunAddVariantSuite(int rounds);
// Calls per second from 64 concurrent clients, and startup time.
void RunRatesSuite(int rounds);

// Time to diff and to render 1,000 variants.
void RunPreviewSuite(int rounds);
// Registry requests, Kubernetes writes and memory of idle KCDs.
void RunPollingSuite(int rounds);
// One fleet under API Priority and Fairness, with controllers that update
// Deployment status. Ignores `rounds` and runs once.
void RunFairnessSuite(int rounds);

}  // namespace mutant::bench

#endif  // TESTS_BENCHMARKS_SUITES_H_
