//! What a gateway's own processes use, as Linux accounts for it.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// A gateway's first process and its descendants: workers and sandbox helpers, but no echo server.
pub struct Processes(Vec<u32>);

/// The fields of `/proc/PID/stat` that matter here.
struct Stat {
    pid: u32,
    name: String,
    parent: u32,
    /// Of every thread, living or not.
    cpu_ticks: u64,
}

impl Processes {
    pub fn of(gateway: u32) -> Result<Self> {
        let echo_name = Stat::read(std::process::id())?.name;
        let everyone: Vec<Stat> = fs::read_dir("/proc")?
            .filter_map(|entry| Stat::read(entry.ok()?.file_name().to_str()?.parse().ok()?).ok())
            .filter(|stat| stat.name != echo_name)
            .collect();
        let mut family = vec![gateway];
        let mut visited = 0;
        while let Some(&parent) = family.get(visited) {
            family
                .extend(everyone.iter().filter(|stat| stat.parent == parent).map(|stat| stat.pid));
            visited += 1;
        }
        Ok(Self(family))
    }

    /// User and system time so far.
    pub fn cpu(&self) -> Result<Duration> {
        let ticks =
            self.0.iter().map(|&pid| Ok(Stat::read(pid)?.cpu_ticks)).sum::<Result<u64>>()?;
        Ok(Duration::from_secs(ticks) / u32::try_from(rustix::param::clock_ticks_per_second())?)
    }

    pub fn resident_mb(&self) -> Result<f64> {
        self.status_mb("VmRSS:")
    }

    /// The most that was resident since `reset_peak`.
    pub fn peak_mb(&self) -> Result<f64> {
        self.status_mb("VmHWM:")
    }

    pub fn reset_peak(&self) -> Result<()> {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.0[0]), "5")?)
    }

    /// The descendants run the first process's program, whose pages are to count only once.
    fn status_mb(&self, field_of_first: &str) -> Result<f64> {
        let of_process = |(index, &pid): (usize, &u32)| {
            let field = if index == 0 { field_of_first } else { "RssAnon:" };
            let status = read(pid, "status")?;
            let value = status.split_whitespace().skip_while(|word| *word != field).nth(1);
            let kib: f64 = value.with_context(|| format!("process {pid} has ended"))?.parse()?;
            Ok(kib * 1024.0 / 1e6)
        };
        self.0.iter().enumerate().map(of_process).sum()
    }
}

impl Stat {
    fn read(pid: u32) -> Result<Self> {
        let stat = read(pid, "stat")?;
        let (name, rest) = stat.rsplit_once(')').context("no name in stat")?;
        let name = name.split_once('(').context("no name in stat")?.1.to_owned();
        // proc(5) numbers the fields from one, and the name is the second.
        let fields: Vec<&str> = rest.split_whitespace().collect();
        let field = |number: usize| fields[number - 3];
        let cpu_ticks = field(14).parse::<u64>()? + field(15).parse::<u64>()?;
        Ok(Self { pid, name, parent: field(4).parse()?, cpu_ticks })
    }
}

fn read(pid: u32, file: &str) -> Result<String> {
    fs::read_to_string(format!("/proc/{pid}/{file}"))
        .with_context(|| format!("process {pid} has ended"))
}
