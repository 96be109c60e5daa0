//! Runs a subcommand's asynchronous work to its end.

pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A write to a stdout that nobody reads would otherwise keep the process alive.
    runtime.shutdown_background();
    outcome
}
