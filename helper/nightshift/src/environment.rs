//! The one place that reads the process's environment.

use anyhow::Context;
use config::{Environment, Variables};

pub(crate) fn read() -> anyhow::Result<Environment> {
    let home = std::env::home_dir().context("There is no home folder. Set HOME.")?;
    let helper = std::env::current_exe()
        .and_then(|path| path.canonicalize())
        .context("The helper cannot find its own program")?;
    let environment = Environment::new(Variables(std::env::vars_os().collect()), home, helper);
    platform::withhold(config::settings::key_variables(&environment.settings));
    Ok(environment)
}
