//! A real `sshd` on loopback, with keys and settings of its own.

use std::process::{Child, Stdio};
use std::time::Duration;

use crate::expect::poll;
use crate::{World, free_port};

/// The world's `ssh` knows it as `far`, and as `stranger` without its host key. Dropping it kills the server.
pub struct Sshd(Child);

impl Sshd {
    pub const PROGRAM: &str = "/usr/sbin/sshd";

    #[track_caller]
    pub fn start(world: &World) -> Self {
        let folder = world.root.join("ssh");
        let port = free_port();
        let at = folder.display();
        let home = world.home.display();
        let path = &world.env["PATH"];
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host\nAuthorizedKeysFile {at}/client.pub\nPidFile none\n\
             AuthenticationMethods publickey\nStrictModes no\nUsePAM no\nPermitUserRC no\nDisableForwarding yes\n\
             SetEnv HOME={home} ZDOTDIR={home} PATH={path}\n"
        );
        // As lax about host keys as a user's settings can be.
        let client = format!(
            "HostName 127.0.0.1\nPort {port}\nIdentityFile {at}/client\nIdentitiesOnly yes\nIdentityAgent none\n\
             UserKnownHostsFile {at}/known\nGlobalKnownHostsFile /dev/null\nStrictHostKeyChecking no\n\
             Host far\nHostKeyAlias far\n"
        );
        world.write(folder.join("sshd_config"), server);
        world.write(folder.join("config"), client);
        world.sh("cd ../ssh && for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done \
                  && echo far $(cat host.pub) > known");
        // `ssh` ignores $HOME, and would read the account's real settings and keys.
        crate::tool(world, "ssh", &format!("exec /usr/bin/ssh -F {at}/config \"$@\""));
        if cfg!(target_os = "linux") && rustix::process::geteuid().is_root() {
            // Root's sshd needs this empty folder, which the system's service would make.
            std::fs::create_dir_all("/run/sshd").expect("create /run/sshd");
        }

        world.write(folder.join("log"), "");
        let mut sshd = world.command(Self::PROGRAM);
        sshd.arg("-D").arg("-f").arg(folder.join("sshd_config")).arg("-E").arg(folder.join("log"));
        let sshd = Self(sshd.stdin(Stdio::null()).spawn().expect("start sshd, from openssh-server"));
        let log = || world.read(folder.join("log"));
        assert!(poll(Duration::from_secs(30), || log().contains("Server listening")), "sshd did not start:\n{}", log());
        sshd
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
