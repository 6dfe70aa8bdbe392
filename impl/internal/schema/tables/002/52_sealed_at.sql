-- When a slot was last sealed, by which the doctor tells a standby that holds it from one that only lags.
ALTER TABLE braid.slots ADD sealed_at timestamptz;
