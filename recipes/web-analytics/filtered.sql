-- One site's events, as far as they meet every filter that the client has set.
site_id = {siteId:UInt32}
AND (empty({filters.countries:Array(String)}) OR country IN {filters.countries:Array(String)})
AND ({filters.device:Nullable(String)} IS NULL OR device = {filters.device:Nullable(String)})
AND ({filters.path:Nullable(String)} IS NULL OR path = {filters.path:Nullable(String)})
