//! `./dev bench`. It reads `/proc`, so it runs on Linux.
#![expect(
    clippy::unwrap_used,
    reason = "a broken set-up should end the benchmark"
)]

mod figures;
mod fleet;
mod full;
mod gangs;
mod live;
mod offline;
mod packing;
mod questions;
mod soak;
mod usage;

use std::path::{Path, PathBuf};

use berth_bench::{SIZE, Workload};
use berth_tests::cases::{self, Case};
use berth_tests::fleet::Binary;
use clap::{Parser, ValueEnum};

use self::figures::Figures;
use self::live::Scheduler;

/// kube-scheduler is slow when it scores every node, and its cost for each pod is flat.
const EVERY_NODE_BACKLOG: usize = 500;

/// Prints medians and ranges of alternating runs. `./dev bench micro [FILTER]` runs the sub-benchmarks.
#[derive(Parser)]
#[command(bin_name = "./dev bench")]
struct Args {
    /// [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// [default: all that the part has]
    #[arg(short, long, value_enum, value_delimiter = ',')]
    workloads: Vec<Workload>,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Leave out kube-scheduler, which takes most of the time
    #[arg(long)]
    berth_only: bool,
    /// The peer and the API server, such as 1.37. It is built from source [default: 1.34]
    #[arg(long, value_name = "VERSION")]
    kubernetes: Option<String>,
    /// The folder with nodes.csv and pods.csv of Alibaba's openb trace
    #[arg(long, value_name = "DIR", required_if_eq("parts", "packing"))]
    trace: Option<PathBuf>,
    /// The first of the ten seeds of `packing`
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The length of the soak
    #[arg(long, default_value_t = 30)]
    minutes: u64,
    #[command(flatten)]
    sampling: fleet::Sampling,
    #[arg(long, hide = true)]
    berth: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Drain a backlog on a fresh control plane
    Live,
    /// `berth simulate`, against kube-scheduler scoring every node
    Simulate,
    /// The result cache's cost where it never hits
    Cache,
    /// Ten times the nodes and pods
    Scale,
    /// Churn beside 5,000 parked pods
    Parked,
    /// `berth simulate` on clusters full of budgets, volumes or Services, and on a tenth of each
    Hard,
    /// Pods that each need two victims, on a control plane
    Preempt,
    /// Pods with device claims: on a control plane, and in `berth simulate` at three sizes
    Devices,
    /// Gangs of 8, one gang of 1,000, and small pods beside 100 gangs that cannot fit
    Gangs,
    /// The share of GPUs that config/gpu-packing.yaml allocates, over ten seeds. It needs --trace
    Packing,
    /// A backlog with and without the record of decisions and the dashboard
    Record,
    /// `berth capacity` and `simulate --drain` on 5,000 nodes, and on a tenth
    Questions,
    /// Ordinary pods beside high-priority ones that their own anti-affinity keeps pending
    Zonal,
    /// From a pod's creation to its binding, at 100 pods a second
    Latency,
    /// Memory while 30,000 large pods are listed again
    Relist,
    /// 5,000 nodes and 150,000 large pods, and a tenth of both
    Ceiling,
    /// Fill ten simulated clusters through their agents
    Fleet,
    /// Memory over half an hour of churn and reloads. It runs only if named
    Soak,
}

/// A name, and a run that returns the measures. A side with no run is left out.
type Side<'a, const N: usize> = (&'a str, Option<&'a dyn Fn() -> [f64; N]>);

fn main() {
    let args = Args::parse();
    if let Some(version) = &args.kubernetes {
        println!("beside Kubernetes {version}\n");
    }
    for part in Part::value_variants() {
        let runs_by_default = args.parts.is_empty() && *part != Part::Soak;
        if !runs_by_default && !args.parts.contains(part) {
            continue;
        }
        match part {
            Part::Live => {
                for workload in args.chosen(Workload::value_variants()) {
                    args.live(workload);
                }
            }
            Part::Simulate => {
                for workload in args.chosen(&[Workload::Basic, Workload::Mixed, Workload::Unique]) {
                    args.simulate(workload);
                }
            }
            Part::Cache => args.cache(),
            Part::Scale => args.scale(),
            Part::Parked => args.parked(),
            Part::Hard => args.hard(),
            Part::Preempt => args.preempt(),
            Part::Devices => args.devices(),
            Part::Gangs => args.gangs(),
            Part::Packing => match &args.trace {
                Some(trace) => args.packing(trace),
                None => println!("packing is left out, since it needs --trace\n"),
            },
            Part::Record => {
                for workload in args.chosen(&[Workload::Basic, Workload::Mixed]) {
                    args.record(workload);
                }
            }
            Part::Questions => args.questions(),
            Part::Zonal => {
                let site = full::Site::of(&cases::ZONAL);
                args.race(
                    "zonal",
                    ["bound of 60", "% of a core", "% of usual rate"],
                    |it| site.zonal(it),
                );
            }
            Part::Latency => args.race("latency", ["median ms", "p99 ms"], full::latency),
            Part::Relist => args.race(
                "relist",
                ["MiB before", "peak MiB", "MiB after"],
                full::relist,
            ),
            Part::Ceiling => args.with_a_tenth(&cases::CEILING, 2000),
            Part::Fleet => args.fleet(),
            Part::Soak => soak::soak(&args.berth, args.minutes),
        }
    }
}

impl Args {
    fn chosen<'a>(&'a self, all: &'a [Workload]) -> impl Iterator<Item = Workload> {
        all.iter()
            .copied()
            .filter(|workload| self.workloads.is_empty() || self.workloads.contains(workload))
    }

    /// Runs the two sides in turn.
    fn compare<const N: usize>(&self, title: &str, measures: [&str; N], sides: [Side<N>; 2]) {
        let mut figures = Figures::new(measures, sides.map(|(name, _)| name));
        for _ in 0..self.runs {
            for (side, (_, run)) in sides.iter().enumerate() {
                if let Some(run) = run {
                    figures.add(side, run());
                }
            }
        }
        println!("{title}\n{figures}");
    }

    /// Runs Berth and kube-scheduler in turn.
    fn race<const N: usize>(
        &self,
        title: &str,
        measures: [&str; N],
        run: impl Fn(Scheduler) -> [f64; N],
    ) {
        let berth = || run(Scheduler::Berth(&self.berth));
        let kube = || run(Scheduler::Kube { every_node: false });
        self.compare(
            title,
            measures,
            [
                ("Berth", Some(&berth)),
                ("kube-scheduler", (!self.berth_only).then_some(&kube)),
            ],
        );
    }

    fn record(&self, workload: Workload) {
        let drain = |scheduler| live::drain(scheduler, workload, SIZE);
        self.compare(
            &format!("record, {workload}"),
            live::MEASURES,
            [
                ("with", Some(&|| drain(Scheduler::Recording(&self.berth)))),
                ("without", Some(&|| drain(Scheduler::Berth(&self.berth)))),
            ],
        );
    }

    fn questions(&self) {
        let [large, small] =
            [SIZE, SIZE / 10].map(|nodes| questions::Cluster::new(&self.berth, nodes));
        self.compare(
            "questions, in seconds",
            questions::MEASURES,
            [
                ("5,000 nodes", Some(&|| large.ask())),
                ("500 nodes", Some(&|| small.ask())),
            ],
        );
    }

    fn live(&self, workload: Workload) {
        self.race(&format!("live, {workload}"), live::MEASURES, |scheduler| {
            live::drain(scheduler, workload, SIZE)
        });
    }

    fn preempt(&self) {
        for case in [&cases::PREEMPT, &cases::PREEMPT_SPREAD] {
            let site = full::Site::of(case);
            self.race(case.name, ["CPU ms a pod", "seconds"], |scheduler| {
                site.preempt(scheduler)
            });
        }
    }

    fn devices(&self) {
        self.race(
            "devices",
            ["CPU ms a pod", "bindings a second"],
            |scheduler| match scheduler {
                Scheduler::Kube { .. } => full::devices(Scheduler::Kube { every_node: true }),
                berth => full::devices(berth),
            },
        );
        for nodes in [2000, 5000] {
            self.with_a_tenth(
                &Case {
                    nodes,
                    ..cases::DEVICES
                },
                1600,
            );
        }
    }

    fn gangs(&self) {
        let rate = ["bindings a second"];
        let berth = Scheduler::Berth(&self.berth);
        self.race("gangs of 8", rate, |scheduler| {
            gangs::drain(scheduler, true)
        });
        self.compare(
            "gangs of 8, and plain pods",
            rate,
            [
                ("gangs", Some(&|| gangs::drain(berth, true))),
                ("plain", Some(&|| gangs::drain(berth, false))),
            ],
        );
        let decide = |size| gangs::decide(&self.berth, size);
        self.compare(
            "one gang",
            ["ms"],
            [
                ("1,000 pods", Some(&|| decide(1000))),
                ("100 pods", Some(&|| decide(100))),
            ],
        );
        let churn = |stuck| gangs::churn(&self.berth, stuck);
        self.compare(
            "gangs that cannot fit",
            ["bindings a second", "CPU ms a pod"],
            [
                ("100 gangs", Some(&|| churn(100))),
                ("none", Some(&|| churn(0))),
            ],
        );
    }

    fn packing(&self, trace: &Path) {
        let configs = [
            include_str!("../../../config/gpu-packing.yaml"),
            include_str!("../../../config/gpu-share.yaml"),
        ];
        let mut figures = Figures::new(packing::MEASURES, ["GpuPacking", "the default Scores"]);
        let mut means = [0.0; 2];
        for seed in self.seed..self.seed + 10 {
            for (side, config) in configs.iter().enumerate() {
                let run = packing::run(&self.berth, trace, config, seed);
                means[side] += run[1] / 10.0;
                figures.add(side, run);
            }
        }
        println!(
            "packing\n{figures}  mean at 120%: {:.2} and {:.2}\n",
            means[0], means[1]
        );
    }

    fn hard(&self) {
        self.with_a_tenth(&cases::PLAIN, 2000);
        self.with_a_tenth(&cases::SERVICES, 2000);
        self.with_a_tenth(&cases::TERMS, 10);
        for case in [
            cases::PREEMPT,
            cases::PREEMPT_SPREAD,
            cases::BUDGETS,
            cases::CSI,
            cases::LOCAL,
            cases::CAPACITY,
        ] {
            self.with_a_tenth(&case, 100);
        }
    }

    fn with_a_tenth(&self, case: &Case, pods: usize) {
        let sizes = [case.nodes, case.nodes / 10];
        let [large, small] =
            sizes.map(|nodes| offline::Input::of_case(&self.berth, case, nodes, pods));
        let [large_name, small_name] = sizes.map(|nodes| format!("{nodes} nodes"));
        self.compare(
            case.name,
            ["µs a pod", "peak MiB"],
            [
                (&large_name, Some(&|| large.schedule())),
                (&small_name, Some(&|| small.schedule())),
            ],
        );
    }

    fn simulate(&self, workload: Workload) {
        let input = offline::Input::new(&self.berth, SIZE, workload.pods(SIZE));
        let berth = || [input.run(&[]).micros_for_each_pod];
        let kube = || {
            let scheduler = Scheduler::Kube { every_node: true };
            let [_, cpu_millis, ..] = live::drain(scheduler, workload, EVERY_NODE_BACKLOG);
            [cpu_millis * 1000.0]
        };
        self.compare(
            &format!("simulate, {workload}"),
            ["µs a pod"],
            [
                ("Berth", Some(&berth)),
                ("kube-scheduler's CPU", (!self.berth_only).then_some(&kube)),
            ],
        );
    }

    fn cache(&self) {
        let input = offline::Input::new(&self.berth, SIZE, offline::unlike_pods(SIZE));
        let config = input.config("plugins: {filter: [{name: TaintToleration}, {name: NodeResourcesFit}], score: [{name: TaintToleration}, {name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}]}");
        let run = |flags: &[&str]| {
            let run = input.run(&[&["--config", &config], flags].concat());
            [run.micros_for_each_pod, run.cache_hits]
        };
        self.compare(
            "cache, no two pods alike",
            ["µs a pod", "hits"],
            [
                ("with", Some(&|| run(&[]))),
                ("without", Some(&|| run(&["--no-result-cache"]))),
            ],
        );
    }

    fn scale(&self) {
        for workload in self.chosen(&[Workload::Basic]) {
            let [large, small] = [10 * SIZE, SIZE]
                .map(|nodes| offline::Input::new(&self.berth, nodes, workload.pods(10 * nodes)));
            let run = |input: &offline::Input| {
                let run = input.run(&[]);
                [run.micros_for_each_pod, run.peak_mib]
            };
            self.compare(
                &format!("scale, {workload}"),
                ["µs a pod", "peak MiB"],
                [
                    ("50,000 nodes", Some(&|| run(&large))),
                    ("5,000 nodes", Some(&|| run(&small))),
                ],
            );
        }
    }

    fn fleet(&self) {
        let cache = tempfile::tempdir().unwrap();
        let fleet::Sampling {
            clusters_percent,
            nodes_bp,
        } = self.sampling;
        let berth = Binary {
            path: self.berth.to_str().unwrap(),
            cache: cache.path().to_str().unwrap(),
        };
        let fill = |cuts_off| fleet::fill(berth, self.sampling, cuts_off);
        self.compare(
            &format!(
                "fleet, {clusters_percent}% of clusters and {}% of nodes",
                f64::from(nodes_bp) / 100.0
            ),
            fleet::MEASURES,
            [
                ("Berth", Some(&|| fill(false))),
                ("cutoffBeforeCommit", Some(&|| fill(true))),
            ],
        );
    }

    fn parked(&self) {
        let churn = |parked| [live::churn(&self.berth, parked)];
        self.compare(
            "parked",
            ["bindings a second"],
            [
                ("5,000 parked", Some(&|| churn(SIZE))),
                ("none", Some(&|| churn(0))),
            ],
        );
    }
}
