//! Every reason that a condition or an Event can carry, with what to do about it.

macro_rules! reasons {
    ($($name:ident: $meaning:literal, $advice:literal;)*) => {
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, strum::EnumString, strum::IntoStaticStr)]
        pub enum Reason {
            $(#[doc = $meaning] $name,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$name),*];

            pub fn meaning(self) -> &'static str {
                match self {
                    $(Reason::$name => $meaning,)*
                }
            }

            /// What a user can do about it. `None` if no action is needed.
            pub fn advice(self) -> Option<&'static str> {
                let advice = match self {
                    $(Reason::$name => $advice,)*
                };
                Some(advice).filter(|advice| !advice.is_empty())
            }
        }
    };
}

reasons! {
    FetchedCatalog: "The broker's catalog is listed.", "";
    ErrorFetchingCatalog: "The catalog could not be fetched. What was listed stays as it is.",
        "Check the broker's URL, certificate and credentials. It is retried automatically.";
    ErrorGettingAuthCredentials: "The broker's auth Secret is missing or lacks a key.",
        "Create the Secret, with `username` and `password`, or `token`.";
    ErrorSyncingCatalog: "Classes or plans could not be written.",
        "See the API server's error in the message. It is retried automatically.";
    CatalogTooLarge: "The catalog would take its namespace past the limit for classes and plans. What was listed stays as it is.",
        "List less of it with `spec.catalogRestrictions`, delete another broker, or ask for a ClusterServiceBroker.";
    CatalogEntriesSkipped: "Some entries of the catalog are not listed, or have fields that are ignored.",
        "Pass `status.skippedEntries` on to the broker's operator.";
    DeletionBlockedByInstances: "The broker is being deleted, and still has instances.",
        "If it was deleted by mistake, run `kubectl catalog recover broker NAME`. Otherwise it is deleted once the instances that the message names are deprovisioned, which destroys their data.";
    BrokerCallsFailing: "The last calls to the broker for instances and bindings have all failed.",
        "Check that the broker is up, and read its log. The calls are retried automatically.";
    SettingsNotSaved: "What admins set on some classes or plans does not fit in the broker's `status.savedSettings`. This is only an Event.",
        "Shorten the annotations or default parameters of the classes and plans that the message names.";

    TemplateListed: "The template's class and plans are in the marketplace.", "";
    TemplateNotListed: "The broker `templates` has not listed the template yet.",
        "If this persists, run `kubectl catalog describe broker templates`.";
    TemplateInvalid: "The template was stored without admission, and is not offered.", "Correct the fields that the message names.";
    TemplateAccountNotGranted: "The built-in broker may not impersonate the template's ServiceAccount, so orders wait.",
        "Grant it the verb `impersonate` on that account, with the commands in the message.";
    TemplateChartUnavailable: "The built-in broker has no copy of one of the template's charts, so orders and upgrades wait.",
        "Correct what the message names: the repository, the login, the digest, or the broker's image.";
    TemplateInUse: "The template is being deleted, and still has instances. It takes no new orders.",
        "Deprovision the instances that the message names. If it was deleted by mistake, remove its finalizer and apply it again.";
    ResourceRepaired: "A deleted or edited resource of a template's instance was put back. This is only an Event.", "";
    ResourceNotReady: "A resource of a template's instance is no longer ready, or cannot be put back. This is only an Event.",
        "Read the resource's own words in the message.";

    ProvisionRequestInFlight: "The provision request is being sent to the broker.", "";
    Provisioning: "The broker is provisioning the service.", "";
    ProvisionedSuccessfully: "The service exists.", "";
    UpdateInstanceRequestInFlight: "The update request is being sent to the broker.", "";
    UpdatingInstance: "The broker is updating the service.", "";
    InstanceUpdatedSuccessfully: "The service has the plan and parameters of the spec.", "";
    Deprovisioning: "The broker is deleting the service.", "";
    DeprovisionedSuccessfully: "The service is deleted.", "";
    ProvisionCallFailed: "The broker answered the provision with an error.",
        "Read the broker's error in the message. If the instance is `Stalled`, correct the spec, or run `kubectl catalog touch instance`; otherwise it is retried automatically.";
    ErrorCallingProvision: "The broker did not answer the provision.", "Check that the broker is up. It is retried automatically.";
    UpdateInstanceCallFailed: "The broker answered the update with an error. Nothing is deleted.",
        "Read the broker's error in the message. If the instance is `Stalled`, correct or revert the spec; otherwise it is retried automatically.";
    ErrorCallingUpdateInstance: "The broker did not answer the update.", "Check that the broker is up. It is retried automatically.";
    ClusterServiceBrokerReturnedFailure: "The broker refused the provision.",
        "Correct the spec, or run `kubectl catalog touch instance` to send it again.";
    DeprovisionCallFailed: "The deprovision failed. It is retried indefinitely.",
        "Check the broker. If it is permanently gone, run `kubectl catalog deprovision --abandon`.";
    DeprovisionBlockedByExistingCredentials: "The instance is being deleted, and still has bindings.",
        "Delete the bindings that the message names. To keep the service, set `spec.deletionPolicy: Retain` first.";
    ServiceBindingsDeletion: "Cascading deletion is deleting the instance's bindings.", "";
    StartingInstanceOrphanMitigation: "A provision had an unknown outcome, so what it may have created is being deleted.", "";
    ReferencesNonexistentServiceClass: "No class, or more than one, matches the spec.",
        "Compare with `kubectl catalog marketplace`. Register the broker, or pick one with `spec.brokerName`.";
    ReferencesNonexistentServicePlan: "The class has no such plan.", "Name one of the plans in the message.";
    ReferencesNonexistentBroker: "The broker is gone, or is being deleted.",
        "If it is being deleted by mistake, run `kubectl catalog recover broker NAME`. If it is gone, register it again under the same name.";
    ReferencesDeletedServiceClass: "The class was removed from the broker's catalog.", "Order another class.";
    ReferencesDeletedServicePlan: "The plan was removed from the broker's catalog.", "Name another plan.";
    PlanNotUpdatable: "The instance's plan does not allow a change of plan.", "Restore the previous plan in the spec.";
    PlanNotAllowedInNamespace: "A `namespaceSelector` keeps this namespace from ordering the plan.",
        "Pick a plan from `kubectl catalog marketplace`, or ask the platform team.";
    MaintenanceVersionNotOffered: "The plan does not offer the version in `spec.maintenanceInfo`.",
        "Set the version that the message gives, or remove the field.";
    NothingToAdopt: "The broker has no instance under the id to adopt.", "Check `spec.externalID`, and recreate the object.";
    CreatedAnew: "An adopted or restored object did not exist at the broker, so the broker created a new one.",
        "If you expected existing data, check the id and the broker.";
    MissingAtBroker: "The broker no longer knows the instance. The controller takes no action.",
        "Ask the broker's operator. To start again, delete the instance and order it again.";
    PlanChangedAtBroker: "The broker has the instance on another plan. The controller takes no action.",
        "Put that plan in the spec, or have it changed back at the broker.";

    LimitReached: "A ClusterServicePolicy's limit leaves the namespace no room for the plan. The request is sent once there is room.",
        "Delete one of the instances that the message names, choose another plan, or ask for a higher limit.";
    WaitingForApproval: "A ClusterServicePolicy requires an approval before the broker is called.",
        "Ask someone with the RBAC verb `approve` to run `kubectl catalog approve`.";
    ApprovalDenied: "An approver has denied the request. Nothing is sent to the broker.",
        "Change the plan or the parameters, which makes a new request, or restore the previous spec.";
    Approved: "An approver has approved the request. This is only an Event.", "";
    PlanDeprecated: "A ClusterServicePolicy deprecates the instance's plan. Nothing is moved or deleted.",
        "Move to another plan with `kubectl catalog update --plan`.";
    PlanPastDeadline: "The plan is deprecated, and takes no new orders since its deadline.", "Name another plan.";
    ClassNotShareable: "The class does not allow its instances to be shared.",
        "Remove `spec.sharedWith`, or ask an admin to annotate the class with `servicecatalog.k8s.io/shareable=true`.";
    DeletionDelayed: "The instance is deleted, and a ClusterServicePolicy keeps its service at the broker for a while.",
        "To bring it back, run `kubectl catalog undelete`. An approver can end the delay with `kubectl catalog deprovision --now`.";
    Undeleted: "The instance is replaced by a new object for the same service. This is only an Event.", "";

    BindingRequestInFlight: "The bind request is being sent to the broker.", "";
    Binding: "The broker is creating the credentials.", "";
    InjectedBindResult: "The credentials are in the Secret.", "";
    Unbinding: "The broker is revoking the credentials.", "";
    UnboundSuccessfully: "The credentials are revoked.", "";
    BindCallFailed: "The bind failed.",
        "Read the broker's error in the message. If the binding is `Stalled`, correct the spec, or run `kubectl catalog rotate`; otherwise it is retried automatically.";
    ServiceBindingReturnedFailure: "The broker refused the bind.",
        "Correct the spec, or run `kubectl catalog rotate` to send it again.";
    UnbindCallFailed: "The unbind failed. It is retried indefinitely.",
        "Check the broker. If it is permanently gone, run `kubectl catalog unbind --abandon`.";
    ServiceBindingNeedsOrphanMitigation: "A bind had an unknown outcome, so what it may have created is being revoked.", "";
    ReferencesNonexistentInstance: "The instance does not exist, or is not shared with this namespace.",
        "Create the instance, or ask its owner to share it.";
    ErrorInstanceNotReady: "The instance is not ready for new bindings.", "If this persists, run `kubectl catalog describe instance`.";
    ErrorNonbindableServiceClass: "The instance's plan is not bindable.", "Delete the binding.";
    FetchingBindingFailed: "The credentials could not be fetched from the broker.", "Check the broker. It is retried automatically.";
    ErrorInjectingBindResult: "The Secret cannot be written.",
        "If a Secret of that name belongs to something else, delete it or choose another `secretName`. Otherwise correct the transform or template that the message names.";
    ErrorEjectingServiceBinding: "The Secret cannot be deleted.", "See the API server's error in the message.";
    SecretRestored: "The Secret was deleted or edited, and has been written again.", "";
    SecretUpdated: "The Secret was written again, after an edit of the binding. This is only an Event.", "";
    Rotating: "The broker is being asked for new credentials. The old ones still work.", "";
    Rotated: "The Secret has new credentials.", "";
    RotationFailed: "New credentials could not be obtained. The Secret is left as it is.",
        "Read the message. If the binding is `Stalled`, run `kubectl catalog rotate` once the cause is gone; otherwise it is retried automatically.";
    OldCredentialsRevoked: "Credentials that a rotation replaced are revoked.", "";
    RolloutQueued: "A workload that uses the Secret has yet to be restarted. The old credentials work meanwhile.", "";
    RolloutInProgress: "Workloads that use the Secret are being rolled out.", "";
    RolloutStuck: "A workload that uses the Secret could not be restarted, or its rollout has taken too long.",
        "Correct what the message names, and see `kubectl rollout status`. For more time, raise `rotation.waitForPods`.";
    WaitingForPods: "Old credentials are not revoked yet, because pods that may hold them still run.",
        "Restart or delete the pods that the message names. To stop waiting, run `kubectl catalog rotate --revoke`.";
    RevokedWhileInUse: "The limit in `rotation.waitForPods` has passed, so credentials that pods may hold are revoked. This is only an Event.",
        "Restart or delete the pods that the message names.";
    SharingWithdrawn: "The instance is no longer shared with this namespace. The credentials work, but are not rotated.",
        "Ask the instance's owner, or delete the binding.";

    ErrorWithParameters: "A source of parameters cannot be read, or the parameters do not match the plan's schema.",
        "Correct the spec, Secret or ConfigMap that the message names.";
    AdmissionBypassed: "The object was written while no webhook was registered. Its id counts as supplied, and no Secret is read for it.",
        "Run the `kubectl annotate` command in the message, as someone who may read the Secrets that the object names.";
    DeletionBlockedByProtection: "The instance was deleted without admission, but is protected, so it is not deprovisioned.",
        "To keep the service, set `spec.deletionPolicy: Retain`. To delete it, remove the label `servicecatalog.k8s.io/protected`.";
    ErrorFindingNamespaceForInstance: "The namespace is not known yet, or is being deleted.", "";
    ExternalIDInUse: "Another object or service has this `externalID`. It is not modified.",
        "Recreate the object without an id. If that service is yours, adopt it with `kubectl catalog adopt`.";
    ErrorPollingLastOperation: "The broker returned no valid response to a poll of the operation.", "Check the broker. Polling continues.";
    ErrorReconciliationRetryTimeout: "Attempts have failed for the whole retry duration.",
        "Remove the cause, then run `kubectl catalog touch instance` or `kubectl catalog rotate`.";
    OrphanMitigationSuccessful: "What a failed attempt may have created is deleted.", "If this repeats, read the broker's error in the message.";
    OrphanMitigationFailed: "What a failed attempt may have created could not be deleted yet. It is retried indefinitely.", "Check the broker.";
    UnreadableField: "A field of the stored object has a value that cannot be read. The object can still be deleted.",
        "Correct or remove the field that the message names, with `kubectl edit`.";
    ErrorFromAPIServer: "The controller could not read or write an object. This is only an Event.",
        "See the API server's error in the message. It is retried automatically.";
    Paused: "The object or its broker is paused.", "Remove the annotation `servicecatalog.k8s.io/paused`.";
    Retained: "The object is deleted, and the service stays at the broker, as `deletionPolicy` asks.",
        "Adopt it again with `kubectl catalog adopt` and the id in the Event.";
    Abandoned: "The object is deleted without a call to the broker.", "Delete what the Event names at the broker yourself.";
    LeftAtBroker: "The object is deleted. The broker never accepted its id, so no DELETE was sent.",
        "If the broker has something under the id in the Event, and it is yours, delete it there.";
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// `None` for a reason that only the Go release wrote.
    pub fn parse(text: &str) -> Option<Reason> {
        text.parse().ok()
    }
}
