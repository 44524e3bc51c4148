//! The seccomp filter: it refuses what neither Landlock nor the namespaces at hand can.

use std::collections::BTreeMap;
use std::io;

use libc::{c_int, c_long};
use seccompiler::SeccompCmpOp::{self, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::ruleset::Support;

/// The user's keyrings, ways to look into other processes, and io_uring, which makes sockets unseen by a filter.
const ALWAYS: [c_long; 6] = [
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_io_uring_setup,
];

/// Leaving the process group, by which alone a command can then be found, and the host's System V and POSIX IPC.
const WITHOUT_NAMESPACES: [c_long; 15] = [
    libc::SYS_setsid,
    libc::SYS_setpgid,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];

/// x86-64 kernels may offer each call a second time, with this bit set in its number.
const X32: c_long = 0x4000_0000;

pub(super) fn compile(network: bool, has_namespaces: bool, support: Support) -> io::Result<BpfProgram> {
    build(network, has_namespaces, support).map_err(io::Error::other)
}

fn build(network: bool, has_namespaces: bool, support: Support) -> Result<BpfProgram, BackendError> {
    // No rule means every use.
    let mut refused: BTreeMap<c_long, Vec<SeccompRule>> = ALWAYS.map(|call| (call, Vec::new())).into();
    let unix_is_confined = if has_namespaces { !network || support.scopes } else { support.sockets };
    let mut families = Vec::new();
    if unix_is_confined {
        families.push(libc::AF_UNIX);
    } else {
        // One of a datagram pair can still send to any address.
        let is_kind = |kind| rule([(1, MaskedEq(0xf), kind)]);
        refused.insert(libc::SYS_socketpair, vec![is_kind(libc::SOCK_DGRAM)?, is_kind(libc::SOCK_RAW)?]);
    }
    if network || has_namespaces {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    let other_family = (!families.is_empty()).then(|| rule(families.iter().map(|family| (0, Ne, *family))));
    refused.insert(libc::SYS_socket, other_family.transpose()?.into_iter().collect());
    if !has_namespaces {
        refused.extend(WITHOUT_NAMESPACES.map(|call| (call, Vec::new())));
        // A limit on another process's CPU time is as good as a signal.
        refused.insert(libc::SYS_prlimit64, vec![rule([(0, Ne, 0)])?]);
    }
    if cfg!(target_arch = "x86_64") {
        let twins: Vec<_> = refused.keys().map(|call| (call | X32, Vec::new())).collect();
        refused.extend(twins);
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// Matches when each of these arguments compares so.
fn rule(conditions: impl IntoIterator<Item = (u8, SeccompCmpOp, c_int)>) -> Result<SeccompRule, BackendError> {
    let condition = |(argument, comparison, value): (u8, SeccompCmpOp, c_int)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value.cast_unsigned().into())
    };
    SeccompRule::new(conditions.into_iter().map(condition).collect::<Result<_, _>>()?)
}
