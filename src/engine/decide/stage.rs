//! The stages of the pipeline by name, for explanations and replays.

use crate::model::pb::Code;

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Request,
    Identity,
    Standing,
    Tool,
    Capability,
    Authorization,
    Arguments,
    Delegation,
    Destination,
    Rules,
    Limits,
    Approval,
    /// Past the last one.
    Allowed,
}

impl Stage {
    pub(crate) const NAMED: [(Self, &'static str); 12] = [
        (Self::Request, "request"),
        (Self::Identity, "identity"),
        (Self::Standing, "standing"),
        (Self::Tool, "tool"),
        (Self::Capability, "capability"),
        (Self::Authorization, "authorization"),
        (Self::Arguments, "arguments"),
        (Self::Delegation, "delegation"),
        (Self::Destination, "destination"),
        (Self::Rules, "rules"),
        (Self::Limits, "limits"),
        (Self::Approval, "approval"),
    ];

    /// The stage at which a call gets `code`.
    pub(crate) fn of(code: Code) -> Self {
        match code {
            Code::Unspecified | Code::InvalidRequest | Code::Unavailable => Self::Request,
            Code::AgentUnknown | Code::IdentityInvalid => Self::Identity,
            Code::AgentSuspended | Code::SessionInvalid => Self::Standing,
            Code::ToolUnknown | Code::ToolDisabled => Self::Tool,
            Code::CapabilityNotGranted => Self::Capability,
            Code::ToolNotAuthorized => Self::Authorization,
            Code::ArgumentsInvalid => Self::Arguments,
            Code::DelegationInvalid | Code::DelegationExceeded => Self::Delegation,
            Code::DestinationNotAllowed => Self::Destination,
            Code::PolicyBlocked | Code::PolicyUndecidable => Self::Rules,
            Code::LimitExceeded => Self::Limits,
            Code::ApprovalRequired | Code::ApprovalDenied => Self::Approval,
            Code::Allowed => Self::Allowed,
        }
    }
}
