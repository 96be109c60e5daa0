name: Prepare
description: Gives a runner Rust, Node and micromamba. `cargo xtask` installs the rest.

runs:
  using: composite
  steps:
    # Pinned, since each new Clippy has new warnings.
    - run: |
        rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
        rustup default 1.95.0
      shell: bash
    - uses: Swatinem/rust-cache@v2
    - uses: actions/setup-node@v6
      with:
        node-version: 24
    - uses: mamba-org/setup-micromamba@v2
    - name: Let Codex's sandbox make user namespaces
      if: runner.os == 'Linux'
      run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      shell: bash
