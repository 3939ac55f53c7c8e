//! What a seed stands for: what the cluster and its repository hold, and what goes wrong on the way.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    HelmRelease,
    PipelineComposite,
    ResourcesComposite,
    /// A database whose window needs a decision.
    MonthlyWindow,
    /// A Bucket whose storage cluster has no known region.
    UnknownCluster,
    /// Linode has a setting that the old kind cannot name.
    PrivateNetwork,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    WebhooksRemoved,
    /// The user puts one database off.
    Deferral,
    ResizedAtLinode,
    BadToken,
    /// At its write of that number.
    MigrateKilled(usize),
    /// The user starts the Job in the place of `migrate`.
    Job,
    Downgrade,
    FinishKilled(usize),
}

#[derive(Debug)]
pub struct Start {
    pub holdings: Vec<Holding>,
    pub mishaps: Vec<Mishap>,
}

impl Start {
    pub fn draw(seed: u64) -> Self {
        use Holding::*;
        use Mishap::*;
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let composite = if rng.bool() { PipelineComposite } else { ResourcesComposite };
        let mut holdings = vec![HelmRelease, composite, MonthlyWindow, UnknownCluster, PrivateNetwork];
        holdings.retain(|_| rng.bool());
        let (migrate, finish) = (MigrateKilled(rng.usize(1..25)), FinishKilled(rng.usize(1..15)));
        let mut mishaps =
            vec![WebhooksRemoved, Deferral, ResizedAtLinode, BadToken, migrate, Job, Downgrade, finish];
        mishaps.retain(|_| rng.u8(..3) == 0);
        Self { holdings, mishaps }
    }
}

impl Mishap {
    /// It happens when `status` first names a command of ours that begins so.
    pub fn is_due_before(self, command: &str) -> bool {
        let cue = match self {
            Self::WebhooksRemoved | Self::Deferral => " plan --backup",
            Self::ResizedAtLinode | Self::BadToken | Self::MigrateKilled(_) | Self::Job => " migrate",
            Self::Downgrade => " convert --write",
            Self::FinishKilled(_) => " finish --backup",
        };
        command.starts_with(&format!("linode-migrate{cue}"))
    }
}
