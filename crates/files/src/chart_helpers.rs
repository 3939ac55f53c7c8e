//! Plans each chart's `templates/_linode-migrate.tpl`. Converted Helm templates can call named templates ("helpers"),
//! and that file defines them.

use std::collections::BTreeMap;
use std::path::Path;

use linode_migrate_core::documents::template::Helpers;
use linode_migrate_core::syntax::Unreadable;

use super::chart_layout::{chart_of_template, helpers_path};
use super::input_file::InputFile;
use super::outcome::{ExaminedFile, Outcome, Rewrite};

/// The named templates that one chart's rewritten templates call.
struct ChartHelpers<'o> {
    /// The chart's directory as the user wrote it.
    given_directory: &'o Path,
    helpers: Helpers,
}

pub fn plan_helpers_files(outcomes: &[Outcome]) -> Vec<Outcome> {
    let mut helper_outcomes = Vec::new();
    for (real_directory, ChartHelpers { given_directory, helpers }) in helpers_by_chart(outcomes) {
        let input_file =
            InputFile::outside_inputs(helpers_path(given_directory), &helpers_path(real_directory));
        let result = with_helpers_appended(&input_file, &helpers);
        helper_outcomes.push(Outcome { input_file, result });
    }
    helper_outcomes
}

/// The keys are the charts' canonical directories.
fn helpers_by_chart(outcomes: &[Outcome]) -> BTreeMap<&Path, ChartHelpers<'_>> {
    let mut rewritten: Vec<_> = outcomes.iter().filter(|outcome| outcome.rewrite().is_some()).collect();
    rewritten.sort_by_key(|outcome| outcome.input_file.real_path());

    let mut by_chart: BTreeMap<&Path, ChartHelpers<'_>> = BTreeMap::new();
    for Outcome { input_file, result } in rewritten {
        if let Ok(examined) = result
            && !examined.helpers.is_empty()
            && let Some(real_directory) = chart_of_template(input_file.real_path())
        {
            let given_directory =
                input_file.given_path().and_then(chart_of_template).unwrap_or(real_directory);
            let chart = by_chart
                .entry(real_directory)
                .or_insert_with(|| ChartHelpers { given_directory, helpers: Helpers::default() });
            chart.helpers.extend(examined.helpers.clone());
        }
    }
    by_chart
}

fn with_helpers_appended(helpers_file: &InputFile, helpers: &Helpers) -> Result<ExaminedFile, Unreadable> {
    let old = if helpers_file.real_path().exists() { Some(helpers_file.read()?) } else { None };
    let new = helpers.appended_to(old.as_deref().unwrap_or_default());
    let rewrite = if old.as_ref() == Some(&new) { None } else { Some(Rewrite { old, new }) };
    Ok(ExaminedFile { rewrite, is_written_in_group: true, ..ExaminedFile::default() })
}
