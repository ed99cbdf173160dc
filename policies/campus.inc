// Five nodes with two ways from Alpha to Echo, as in chapter 3 of Maldonado-López's thesis (2017).
define node Alpha, Bravo, Charlie, Delta, Echo;
define zone middle {Bravo, Delta};
define link north_in <Alpha, Bravo>;
define link north_out <Bravo, Echo>;
define link south_in <Alpha, Delta>;
define link south_out <Delta, Echo>;
define link <Bravo, Charlie>;
define link <Delta, Charlie>;

define class traffic_class {realtime {video, voice}, data};
define group students {john, mary};
