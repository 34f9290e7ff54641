PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
INSERT INTO "replies" VALUES('3125c1892d96ccd6:586f7837baae19d2680a59885f801fff17604969e981d56bcc0153d70b0c5268','{"text": "{\"winner\": \"A\"}", "finish_reason": null, "refused": false, "prompt_tokens": null, "completion_tokens": null}');
INSERT INTO "replies" VALUES('3125c1892d96ccd6:9ded8b646d76be40ad732aa8a84fa20551dbaaf640db70975f9a941c7cae0eae','{"text": "{\"winner\": \"B\"}", "finish_reason": null, "refused": false, "prompt_tokens": null, "completion_tokens": null}');
COMMIT;
