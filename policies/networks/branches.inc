// Two offices joined by three routers, for the queries of ConfigChecker (Al-Shaer and others, 2009).
define link <west:wan, core:w>;
define link <core:e, east:wan>;
define host a1 10.1.0.5 at west:lan;
define host a2 10.2.0.5 at east:lan;
define routes west {
  10.1.0.0/24 dev lan
  10.2.0.0/24 dev wan
  blackhole default
};
define routes east {
  10.2.0.0/24 dev lan
  10.1.0.0/24 dev wan
  blackhole default
};
