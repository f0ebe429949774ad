var V=class extends Error{kind;constructor(e,t){super(t),this.kind=e}get final(){return["gone","expired","dead"].includes(this.kind)}};var ut=600,vn=15e3,Mn=3e3,Sn=4,ne="no longer live: the kernel has stopped or restarted",be=class{dead;#e;#s;#n=Math.random().toString(36).slice(2);#t=new Map;#o=0;constructor(e,t){this.#e=e;let s=e.widget_manager?.kernel??void 0;this.#s=s;let o=new AbortController;this.dead=o.signal;let r=()=>{o.abort();for(let a of this.#t.values())a({error:{kind:"dead",message:ne}})},i=()=>{(s?.isDisposed||/restarting|dead/.test(s?.status??""))&&r()};e.on("msg:custom",a=>this.#t.get(a.id??a.welcome??"")?.(a)),e.on("comm_live_update",r);for(let a of[s?.statusChanged,s?.disposed])a?.connect(i),t.addEventListener("abort",()=>a?.disconnect(i))}get#r(){return this.#s?.status==="busy"}greet(){return new Promise(e=>{let t=0,s=()=>{t>0&&this.#r||(++t===Sn&&clearInterval(o),this.#e.send({hello:this.#n}))},o=setInterval(s,Mn);this.#t.set(this.#n,()=>{clearInterval(o),this.#t.delete(this.#n),e()}),s()})}link(e,t=Promise.resolve()){return{request:(s,o={},r)=>this.#i({view:e,method:s,params:o},t,r)}}#i(e,t,s){if(this.dead.aborted)return Promise.reject(new V("dead",ne));let o=`${this.#n}-${++this.#o}`;return new Promise((r,i)=>{let a=0,l=setInterval(()=>{s?.(this.#r?"waiting: the kernel is busy":"waiting for the kernel"),a=this.#r?0:a+ut,!(a<vn)&&c({error:{kind:"silent",message:"the kernel is not answering"}})},ut),c=({result:u,error:m})=>{clearInterval(l),this.#t.delete(o),m?i(new V(m.kind,m.message)):r(u)};this.#t.set(o,c),t.then(()=>this.#t.has(o)&&this.#e.send({id:o,...e}))})}};function mt(n){let e=(s,o)=>`${s} ${JSON.stringify(o)}`,t=new Map(n.map(([s,o,r])=>[e(s,o),r]));return{async request(s,o={}){let r=t.get(e(s,o));if(r===void 0)throw new V("absent","that was not saved in this file");return r}}}function pt(n,e,t,s){let o=n.greet(),r=new WeakSet,i=new WeakMap,a=new Set,l=new IntersectionObserver(h=>{for(let{target:g,isIntersecting:y}of h){let b=/\bnbt-view-(\d+)/.exec(g.className)?.[1];if(!(!y||!b||i.has(g))){l.unobserve(g),i.set(g,t(g,n.link(b,o)));for(let x of a)x.deref()||a.delete(x);a.add(new WeakRef(g))}}},{rootMargin:"200px"}),c=document.getElementsByClassName(e),u=()=>{for(let h of c)r.has(h)||l.observe(h),r.add(h)},m=0,d=new MutationObserver(()=>{m||=window.setTimeout(()=>{m=0,u()},30)});d.observe(document.body,{childList:!0,subtree:!0}),u();let f=h=>{clearTimeout(m),d.disconnect(),l.disconnect();for(let g of a){let y=g.deref();y&&i.get(y)?.stop(h)}a.clear()};n.dead.addEventListener("abort",()=>f(ne)),s.addEventListener("abort",()=>f())}function kn(n,e){return{async request(t,s,o){if(t!=="open")return e.request(t,s,o);let r={kind:"tensor",picture:null,findings:[]};return{...n.get("_opening")??r,card:n.get("_card")}},state:{get:t=>n.get(t),set(t,s){JSON.stringify(s)!==JSON.stringify(n.get(t))&&(n.set(t,s),n.save_changes())},onChange(t,s,o){for(let r of t==="_opening"?[t,"_card"]:[t]){let i=()=>s();n.on(`change:${r}`,i),o.addEventListener("abort",()=>n.off(`change:${r}`,i))}}}}}function dt(n,e,t,s){e.innerHTML=t.get("_card");let o=e.firstElementChild;o.style.color="var(--jp-content-font-color1, inherit)";let r=t.get("selection")!==void 0,i=s(o,r?kn(t,n.link("")):n.link("")),a=new AbortController;return n.dead.addEventListener("abort",()=>i.stop(ne),{signal:a.signal}),()=>{a.abort(),i.stop()}}var ht=`.row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 2px 10px;
}

.small {
  font-size: 11px;
  line-height: 16px;
}

.muted {
  opacity: 0.65;
}

.warning {
  color: #b47300;
}

code {
  font:
    11px / 16px Menlo,
    Consolas,
    monospace;
}

.beside {
  display: flex;
  flex-wrap: wrap;
  align-items: flex-start;
  gap: 4px 24px;
}

slot[name="drawing"] {
  display: block;
  min-width: 0;
  margin-top: 9px;
}

.slice > .axes {
  max-width: 400px;
  margin-bottom: 3px;
  gap: 3px 5px;
}

.pane {
  position: relative;
  display: flex;
  gap: 5px;
  margin: 2px 0;
}

.scale {
  display: flex;
  gap: 5px;
}

canvas {
  flex: none;
  cursor: crosshair;
  outline-offset: 1px;
  user-select: none;
}

canvas.zoomed {
  touch-action: none;
}

canvas.zoomed:active {
  cursor: grabbing;
}

canvas.outdated {
  opacity: 0.35;
  transition: opacity 0.1s 0.4s;
}

.readout {
  position: absolute;
  z-index: 1;
  transform: translateY(calc(-100% - 4px));
  padding: 3px 8px;
  border: 1px solid rgba(128, 128, 128, 0.4);
  border-radius: 6px;
  background: var(--jp-layout-color1, Canvas);
  box-shadow: 0 2px 6px rgba(0, 0, 0, 0.15);
  font-size: 11px;
  line-height: 16px;
  white-space: nowrap;
  pointer-events: none;
}

.readout code {
  font-size: 12px;
}

.readout div {
  opacity: 0.65;
}

input {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  font-weight: 600;
  text-align: center;
  appearance: textfield;
}

button,
select,
.stepper,
.box,
.slices {
  padding: 0 7px;
  border: 1px solid rgba(128, 128, 128, 0.35);
  border-radius: 5px;
  background: none;
  color: inherit;
  font: inherit;
  font-size: 12px;
  line-height: 17px;
}

button {
  cursor: pointer;
}

button:hover {
  background: rgba(128, 128, 128, 0.15);
}

button:disabled {
  opacity: 0.5;
}

.stepper {
  display: inline-flex;
  align-items: center;
  padding-right: 1px;
}

.stepper button {
  padding: 0 4px;
  border: 0;
}

input::-webkit-inner-spin-button {
  appearance: none;
}

.zoom {
  display: inline-flex;
  gap: 3px;
  opacity: 0.5;
  transition: opacity 0.15s;
}

.zoom button {
  font-size: 11px;
  line-height: 14px;
}

.zoom:focus-within,
.zoom:hover {
  opacity: 1;
}

progress {
  width: 120px;
  accent-color: #5b8fc9;
}

.tools {
  display: inline-flex;
  gap: 4px;
}

button[aria-pressed="true"] {
  border-color: #5b8fc9;
  background: rgba(91, 143, 201, 0.22);
}

.ends {
  display: flex;
  flex-direction: column;
  justify-content: space-between;
  white-space: nowrap;
}

.site {
  display: grid;
  grid-template-columns: minmax(0, 7fr) 44px 62px minmax(0, 1.3fr);
  align-items: center;
  gap: 0 12px;
}

.site > * {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.site code {
  margin-right: 12px;
  font-size: 12px;
}

summary.site {
  cursor: pointer;
}

summary.site:hover {
  background: rgba(128, 128, 128, 0.1);
}

.titles {
  border-bottom: 1px solid rgba(128, 128, 128, 0.18);
  font-size: 12px;
}

.number {
  text-align: right;
}

.meter {
  height: 7px;
  border-radius: 2px;
}

.stack {
  margin: 2px 0 6px 14px;
  font-size: 11px;
  line-height: 16px;
}

.map {
  display: grid;
  gap: 3px;
  margin-top: 3px;
}

.bar {
  width: 8px;
  margin-left: 4px;
}

.panel {
  display: grid;
  justify-items: start;
  gap: 4px;
  font-size: 12px;
  line-height: 18px;
}

.row.panel {
  display: flex;
}

.panel > .row,
.panel > .panel {
  max-width: 100%;
}

.tight,
.ranking {
  gap: 3px;
}

.tools,
.axes {
  align-items: center;
}

.axes:empty {
  display: none;
}

.selection {
  font-size: 12px;
}

.spread {
  justify-content: space-between;
}

.profiles {
  width: 262px;
}

option {
  background: var(--jp-layout-color1, Canvas);
}

select {
  padding: 0 2px;
  height: 19px;
}

.box {
  width: 5ch;
}

.slices {
  font-family: Menlo, Consolas, monospace;
  text-align: left;
}

input[type="range"] {
  width: 90px;
  height: 12px;
  accent-color: #5b8fc9;
}

.ticked {
  display: grid;
  grid-template-areas: ". along" "down pane";
  justify-content: start;
}

.ticked > .pane {
  grid-area: pane;
}

.ticks {
  position: relative;
  font-size: 10px;
  line-height: 12px;
}

.ticks span {
  position: absolute;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
}

.down {
  grid-area: down;
  margin-top: 2px;
}

.down span {
  right: 4px;
  max-width: 84px;
}

.along {
  grid-area: along;
}

.along span {
  bottom: 1px;
  max-height: 84px;
  writing-mode: vertical-rl;
  transform: rotate(180deg);
}

table {
  border-collapse: collapse;
  white-space: nowrap;
}

th,
td {
  padding: 0 8px;
  text-align: right;
}

th {
  font-weight: normal;
  opacity: 0.65;
}

.grid {
  overflow: scroll;
  scrollbar-width: thin;
  max-width: 100%;
  padding: 0 12px 12px 0;
}

.grid table {
  position: sticky;
  top: 0;
  left: 0;
  font:
    11px / 18px Menlo,
    Consolas,
    monospace;
  user-select: none;
}

.grid td {
  min-width: 92px;
}

.grid td[aria-selected="true"] {
  background: rgba(91, 143, 201, 0.25);
}

:is(div, span, code, slot, progress)[hidden][hidden] {
  display: none;
}

.below {
  gap: 8px;
  margin-top: 4px;
}

.tools-above:has(select) {
  margin: 2px 0 4px;
}
`;var Y="#7f7f7f";function p(n,e={},...t){let s=document.createElement(n);for(let[o,r]of Object.entries(e))s.setAttribute(o,r);return s.append(...t),s}function A(n,e,t){let s=p("button",{type:"button","aria-label":e,title:e},n);return s.addEventListener("click",t),s}function se(n,e,t,s){let o=Object.entries(e).map(([i,a])=>p("option",{value:i},a)),r=p("select",{"aria-label":n},...o);return r.value=t,r.addEventListener("change",()=>s(r.value)),r}function xe(n){let e=n.shiftKey&&n.key==="Enter";return n.ctrlKey||n.metaKey||n.altKey||e}function j(n,e,t){Object.assign(n,{role:"button",tabIndex:0,title:e}),n.style.cursor="pointer",n.addEventListener("click",t),n.addEventListener("keydown",s=>{xe(s)||s.key!=="Enter"&&s.key!==" "||(s.preventDefault(),s.stopPropagation(),t())})}function W(n,e,t){n.width=Math.round(e*devicePixelRatio),n.height=Math.round(t*devicePixelRatio),Object.assign(n.style,{width:`${e}px`,height:`${t}px`});let s=n.getContext("2d");return s?.scale(devicePixelRatio,devicePixelRatio),s}var ye;function I(n,...e){ye||(ye=new CSSStyleSheet,ye.replaceSync(ht));let t=n.attachShadow({mode:"open"});return t.adoptedStyleSheets=[ye],t.append(...e),t.addEventListener("keydown",s=>{let o=s;!xe(o)&&o.key!=="Escape"&&o.stopPropagation()}),n}function R(n){let e=!1,t=!1,s=async()=>{e=!0;try{do t=!1,await n();while(t)}finally{e=!1}};return()=>{e?t=!0:s()}}function Tn(n="",e=""){return typeof n=="number"&&typeof e=="number"?n-e:String(n).localeCompare(String(e),void 0,{numeric:!0})}function ft(n,e,t,s){let o=[...n.querySelectorAll(".nbt-sort")],r=[...n.querySelectorAll(".nbt-row")].map((c,u)=>({row:c,keys:e[u]})),i=p("span",{"aria-hidden":"true"}),a=()=>t.get(s),l=()=>{let c=a();if(!c)return;let{column:u,descending:m}=c;r.sort((d,f)=>Tn(d.keys?.[u],f.keys?.[u])*(m?-1:1)),n.append(...r.map(({row:d})=>d)),i.textContent=m?" \u25BE":" \u25B4",o[u]?.append(i)};o.forEach((c,u)=>{j(c,`sort by ${c.textContent}`,()=>{let m=a(),d=typeof e[0]?.[u]=="number",f=m?.column===u?!m.descending:d;t.set(s,{column:u,descending:f}),l()})}),l()}function we(n,e){return Number(new RegExp(`nbt-${e}-(\\d+)`).exec(n.className)?.[1])}function ve(n,e,t,s={}){let o=new WeakSet,r=async l=>{let c=/nbt-gap-(\d+)-(\d+)-(\d+)/.exec(l.className)?.slice(1).map(Number);if(o.has(l))return;o.add(l);let u=await n.ask("nodes",{nodes:c,...s});if(o.delete(l),!u)return;let m=p("template");m.innerHTML=u.html,i(m.content),l.replaceWith(m.content)},i=l=>{for(let c of l.querySelectorAll(".nbt-gap"))j(c,"show more",()=>r(c));for(let c of l.querySelectorAll("[class^=nbt-leaf-]"))j(c,"open it",()=>t(we(c,"leaf")))};i(e);let a=({target:l})=>{let c=l,u=c.querySelector(":scope > div > .nbt-gap:only-child");c.open&&u&&r(u)};e.addEventListener("toggle",a,!0)}var gt=["B","KiB","MiB","GiB","TiB","PiB"];function B(n){let[e,t]=[n,0];for(;Math.abs(e)>=1023.5&&t<gt.length-1;)e/=1024,t++;let s=10**(e>=100?0:e>=10?1:2),o=e*s;return`${(o%1===.5?2*Math.round(o/2):Math.round(o))/s} ${gt[t]}`}var ue=12,An=12,[bt,yt,xt]=["#2f6fb7","#a9c7e8","#e8b04b"];function Ln(n,e){let t=n.reduce((i,a)=>i+a.size,0),s=Math.max(n[0]?.size??1,t/An,1)/e,[o,r]=[0,0];return n.map(i=>{let a=Math.max(3,Math.floor(i.size/s));return o+a>e&&([o,r]=[0,r+ue]),o+=a+2,{segment:i,x:o-a-2,y:r,width:a}})}function Pn(n,e,t){let s=W(n,t,(e.at(-1)?.y??0)+ue);if(s)for(let{segment:o,x:r,y:i,width:a}of e){s.fillStyle=o.blocks.length?xt:yt,s.fillRect(r,i,a,ue-2),s.beginPath();let l=a/o.size;for(let[c,u]of o.blocks)s.rect(r+c*l,i,Math.min(a-c*l,u*l),ue-2);s.fillStyle=bt,s.fill()}}function Nn({segment:n,x:e,width:t},s,o){let r=(s-e)/t*n.size,[i=0,a=0,l=0]=n.blocks.findLast(([m])=>m<=r)??[],c=n.blocks.find(([m])=>m>r)?.[0]??n.size;return`${r<i+a?`${B(a)} from ${o[l]}`:`${B(c-i-a)} free`}, in a segment of ${B(n.size)} (${n.kind})`}function wt({maps:n,places:e},t){let s=p("canvas",{role:"img","aria-label":"map of segments and blocks"}),o=p("div",{class:"muted"}),r=p("div",{role:"tooltip"},"\xA0"),i=[],a=n.map(u=>{let m=()=>{i=Ln(u.segments,t),Pn(s,i,t),o.textContent=u.words;for(let f of a)f.ariaPressed=String(f===d)},d=A(u.name,`segments at ${u.name}`,m);return d});a[0]?.click(),s.addEventListener("pointermove",({offsetX:u,offsetY:m})=>{let d=i.find(f=>m>=f.y&&m<f.y+ue&&u>=f.x&&u<f.x+f.width);r.textContent=d?Nn(d,u,e):"\xA0"});let l=Object.entries({allocated:bt,cached:yt,fragmented:xt}).map(([u,m])=>p("span",{},p("span",{style:`color:${m}`},"\u25A0 "),u)),c=p("div",{class:"row"},p("span",{class:"tools"},...a),...l);return p("div",{class:"small map"},c,o,s,r)}var qe=(n,e,t)=>Math.max(e,Math.min(t,n)),Q=class{size;homePool;#e;#s;#n;scale;start=0;constructor(e,t,s,o,r){this.size=e,this.homePool=t,this.#e=s/(Math.ceil(e/t)*t),this.#s=r,this.#n=o,this.scale=this.homeScale}get homeScale(){return Math.min(this.#e,this.#n/this.size)}get atHome(){return this.scale<=this.homeScale}get pixels(){return Math.max(1,Math.min(Math.round(this.size*this.scale),this.#n))}toPixel(e){return(e-this.start)*this.scale}indexAt(e){return qe(Math.floor(this.start+e/this.scale),0,this.size-1)}setRoom(e){let t=this.atHome?0:this.scale;this.#n=e,this.zoom(t,0)}zoom(e,t){let s=this.start+t/this.scale;this.scale=qe(e,this.homeScale,this.#s),this.moveTo(s-t/this.scale)}moveTo(e){this.start=qe(e,0,Math.max(0,this.size-this.#n/this.scale))}centre(e){this.moveTo(Math.round(e+.5-this.pixels/this.scale/2))}get whole(){return{start:0,stop:this.size,pool:this.homePool}}stretch(e){if(this.atHome)return this.whole;let t=this.scale>=1?1:Math.min(this.homePool,Math.ceil(2/this.scale)),s=this.pixels/this.scale,o=Math.floor(Math.max(0,this.start-s*e)/t),r=Math.ceil((this.start+s*(1+e))/t-1e-9);return{start:o*t,stop:Math.min(this.size,r*t),pool:t}}isCoveredBy(e){let t=this.stretch(0);return e.pool===t.pool&&e.start<=t.start&&e.stop>=t.stop}},U=({start:n,stop:e,pool:t})=>Math.ceil((e-n)/t);var Me=48;function Se(n,e){let t,s=!1,o=0,r=a=>{let{left:l,top:c}=n.getBoundingClientRect();return[a.clientX-l,a.clientY-c]};n.addEventListener("pointerdown",a=>{a.button===0&&(n.setPointerCapture(a.pointerId),t=r(a),o=a.clientX,s=!0)}),n.addEventListener("click",a=>{Math.abs(a.clientX-o)<4&&e.pick?.(...r(a))}),n.addEventListener("pointermove",a=>{let[l,c]=r(a);t&&(e.panBy(t[0]-l,t[1]-c),t=[l,c]),e.pointAt(t?void 0:[l,c])}),n.addEventListener("lostpointercapture",()=>{t=void 0}),n.addEventListener("pointerleave",()=>{s=!1,e.pointAt()}),n.addEventListener("dblclick",a=>{a.stopPropagation(),e.zoomBy(a.shiftKey?1/4:4,...r(a))}),n.addEventListener("wheel",a=>{if(!(s||a.ctrlKey||a.metaKey))return;a.preventDefault();let l=a.deltaY*(a.deltaMode?30:1);e.zoomBy(2**(-Math.max(-40,Math.min(40,l))/60),...r(a))},{passive:!1});let i={ArrowLeft:()=>e.panBy(-Me,0),ArrowRight:()=>e.panBy(Me,0),ArrowUp:()=>e.panBy(0,-Me),ArrowDown:()=>e.panBy(0,Me),"+":()=>e.zoomBy(2),"=":()=>e.zoomBy(2),"-":()=>e.zoomBy(1/2),0:()=>e.reset()};n.addEventListener("keydown",a=>{let l=xe(a)?void 0:i[a.key];l&&(a.preventDefault(),a.stopPropagation(),l())})}var We=130,Ue=14,Cn=1.06,$n="#f0047f",On="Live bytes over time. Click to pick a moment; double-click to zoom, and drag to pan.",ke=class{element;#e=p("canvas",{tabindex:"0",role:"img","aria-label":On});#s=p("div",{class:"readout",role:"tooltip",hidden:""});#n;#t;#o;#r;#i;#a=0;#u=0;constructor(e,t,s){let o=e.info.events+1;this.#n=e,this.#i=s,this.#t=new Q(o,1,t,t,Math.max(12,t/o));let r=e.live[e.info.peak]??0;this.#o=e.info.reserved.reduce((l,[,c])=>Math.max(l,c),r),this.#r=e.info.spans.length?Ue:0;let i=[B(this.#o),"0"].map(l=>p("div",{},l)),a=p("div",{class:"ends muted small"},...i);a.style.marginTop=`${this.#r}px`,this.element=p("div",{class:"pane"},this.#e,a,this.#s),Se(this.#e,this)}setWidth(e){this.#t.setRoom(e),this.#l()}show(e){this.#a=e;let t=this.#t.toPixel(e);(t<-1||t>this.#t.pixels)&&this.#t.centre(e),this.#l()}zoomBy(e,t=this.#t.toPixel(this.#a+.5)){this.#t.zoom(this.#t.scale*e,Math.max(0,Math.min(this.#t.pixels,t))),this.#l()}panBy(e){this.#t.moveTo(this.#t.start+e/this.#t.scale),this.#l()}reset(){this.zoomBy(0)}pick(e){this.#i(this.#m(Math.floor(e)))}pointAt(e){if(this.#s.hidden=!e,!e)return;let[t,s]=[this.#n,this.#m(Math.floor(e[0]))],o=t.reservedAt(s),r=`${B(t.live[s]??0)} live`,i=t.info.spans.filter(([,c,u])=>c<=s&&s<=u);this.#s.replaceChildren(p("code",{},o===void 0?r:`${r}, ${B(o)} reserved`),...[Ke(t,s),...i.slice(-2).map(([c])=>c)].map(c=>p("div",{},c)));let l=e[0]>this.#t.pixels/2?e[0]-10-this.#s.offsetWidth:e[0]+10;this.#s.style.left=`${Math.max(0,l)}px`,this.#s.style.top=`${Math.max(e[1],this.#s.offsetHeight)}px`}#m(e){let t=e+1>=this.#t.pixels?1:0;return this.#n.highest(this.#t.indexAt(e),this.#t.indexAt(e+1)+t)}#l(){this.#u||=requestAnimationFrame(()=>{this.#u=0;let e=W(this.#e,this.#t.pixels,this.#r+We);this.#e.classList.toggle("zoomed",!this.#t.atHome),this.#e.ariaBusy="false",e&&(this.#p(e),this.#d(e))})}#c(e){return this.#r+We*(1-e/(Math.max(this.#o,1)*Cn))}#p(e){let t=Array.from({length:this.#t.pixels},(i,a)=>this.#m(a)),s=this.#n.columns(t),o=(i,a)=>{e.beginPath(),e.moveTo(0,this.#c(0)),a.forEach((l,c)=>{e.lineTo(c,this.#c(l)),e.lineTo(c+1,this.#c(l))}),e.lineTo(a.length,this.#c(0)),e.fillStyle=i,e.fill()},r=t.map(i=>this.#n.reservedAt(i)??0);o("rgba(128, 128, 128, 0.16)",r);for(let[i,a]of[...this.#n.info.colours.entries()].reverse()){let l=s.map(({layers:c})=>c.slice(0,i+1).reduce((u,m)=>u+m));o(a,l)}}#d(e){let[t,{info:s,live:o}]=[this.#t,this.#n];Object.assign(e,{font:"10px system-ui, sans-serif",textBaseline:"middle"});let r=-1/0;for(let[l,c,u]of s.spans){let[m,d]=[Math.max(0,t.toPixel(c)),t.toPixel(u+1)];if(d<0||m>t.pixels)continue;e.fillStyle="rgba(128, 128, 128, 0.22)",e.fillRect(m,0,Math.max(1,d-m-1),Ue-2);let f=[l,l.split("#")[0]??""].find(h=>e.measureText(h).width+6<d-m);!f||m<r||(e.fillStyle=Y,e.fillText(f,m+3,Ue/2-1),r=m+e.measureText(f).width+6)}let i=l=>t.toPixel(l+.5),a=(l,c,u)=>{let m=i(l);m<0||m>t.pixels||(e.fillStyle=u,e.fillRect(Math.min(Math.floor(m),t.pixels-c),this.#r,c,We))};a(this.#a,1,Y);for(let l of s.ooms)a(l,2,$n);e.beginPath(),e.arc(i(s.peak),this.#c(o[s.peak]??0),3,0,2*Math.PI),Object.assign(e,{strokeStyle:Y,lineWidth:1.5}),e.stroke()}};function Ke({info:n,milliseconds:e},t){if(n.ooms.includes(t))return"the OOM";if(t===n.peak&&n.events>1)return"the peak";if(t===n.events)return"the end";let s=e?`, ${e[t]?.toFixed(1)} ms`:"";return`event ${t.toLocaleString("en")}${s}`}var Hn=8,vt=5;function Ge(n,e,t=Hn){let s=n.totals(e),o=`live at ${Ke(n,e)}: ${B(n.live[e]??0)}`,r=p("div",{class:"site titles"},p("span",{class:"muted"},o),...["count","bytes"].map(u=>p("span",{class:"muted number"},u))),i=s[0]?.bytes||1,a=s.slice(0,t).map(u=>In(n,e,u,i)),l=p("div",{},r,...a),c=s.slice(t);if(c.length){let u=B(c.reduce((d,f)=>d+f.bytes,0)),m=()=>l.replaceWith(Ge(n,e,t*4));l.append(A(`${c.length} more, ${u}`,"show more call sites",m))}return l}function In(n,e,t,s){let[o="",r=""]=n.info.sites[t.key]??[],i=p("div",{class:"meter"});i.style.width=`${Math.max(1,100*t.bytes/s)}%`,i.style.background=n.info.colours[n.colourOf(t.key)]??"";let a=p("summary",{class:"site"},p("span",{},p("code",{},o),p("span",{class:"muted"},r)),p("span",{class:"muted number"},t.count.toLocaleString("en")),p("span",{class:"number"},B(t.bytes)),i),l=p("details",{},a),c=()=>{let u=n.totals(e,t.key),m=u.length-vt;l.append(...u.slice(0,vt).map(d=>Rn(n,d))),m>0&&l.append(p("div",{class:"stack muted"},`\u2026 ${m} smaller stacks`))};return l.addEventListener("toggle",c,{once:!0}),l}function Rn({info:n},{key:e,bytes:t,count:s}){let o=(n.stacks[e]??[]).map(i=>{let[a="",l="",c="",u]=n.frames[i]??[],m=[p("code",{},a)," ",p("span",{class:"muted"},l)];return p("div",{class:u?"":"muted",title:c},...m)}),r=o.length?"":", with no frames recorded";return p("div",{class:"stack"},p("b",{},`${B(t)} in ${s}${r}`),...o)}async function K(n){let e=atob(n),t=new Uint8Array(e.length);for(let o=0;o<t.length;o++)t[o]=e.charCodeAt(o);let s=new Blob([t]).stream().pipeThrough(new DecompressionStream("deflate"));return new Response(s).arrayBuffer()}var Ee=class n{info;milliseconds;live;#e;#s;#n;#t;#o;static async unpack(e){let t=async r=>new Uint32Array(await K(r)),s={birth:await t(e.birth),death:await t(e.death),size:new Float64Array(await K(e.size)),stack:await t(e.stack),site:await t(e.site)},o=e.milliseconds?new Float32Array(await K(e.milliseconds)):void 0;return new n(e,s,o)}constructor(e,t,s){this.info=e,this.#e=t,this.milliseconds=s;let o=e.sites.map((a,l)=>this.colourOf(l));this.#s=Uint8Array.from(t.site,a=>o[a]??0),this.#n=new Float64Array(e.colours.length),this.#t=new Int32Array(e.events+2).fill(-1),this.#o=new Int32Array(e.events+2).fill(-1);let r=new Float64Array(e.events+2);t.size.forEach((a,l)=>{let[c,u]=[t.birth[l]??0,t.death[l]??0];c?this.#t[c]=l:this.#r(this.#n,l,1),this.#o[u]=l,r[c]=(r[c]??0)+a,r[u]=(r[u]??0)-a});let i=0;this.live=r.subarray(0,-1).map(a=>(i+=a,i))}colourOf(e){let t=this.info.coloured.indexOf(e);return t<0?this.info.colours.length-1:t}#r(e,t,s){if(t<0)return;let o=this.#s[t]??0;e[o]=(e[o]??0)+s*(this.#e.size[t]??0)}highest(e,t){let s=e;for(let o=e+1;o<t;o++)(this.live[o]??0)>(this.live[s]??0)&&(s=o);return s}columns(e){let t=this.#n.slice(),s=0;return e.map(o=>{for(;s<o;)s++,this.#r(t,this.#t[s]??-1,1),this.#r(t,this.#o[s]??-1,-1);return{moment:o,layers:t.slice()}})}reservedAt(e){let{reserved:t}=this.info,[s,o]=[0,t.length];for(;o-s>1;){let r=s+o>>1;(t[r]?.[0]??0)<=e?s=r:o=r}return t[s]?.[1]}totals(e,t){let s=this.#e,o=t===void 0?s.site:s.stack,r=new Map;return o.forEach((i,a)=>{if(!((s.birth[a]??0)<=e&&e<(s.death[a]??0))||t!==void 0&&s.site[a]!==t)return;let c=r.get(i)??{key:i,bytes:0,count:0};c.bytes+=s.size[a]??0,c.count++,r.set(i,c)}),[...r.values()].sort((i,a)=>a.bytes-i.bytes||i.key-a.key)}};var zn=64;async function Mt(n,e){let{card:t,signal:s}=n,o=t.querySelector(".nbt-trace");Bn(n,e);let r=await n.ask("trace",{device:[e]}),i=r&&await Ee.unpack(r);if(!i||s.aborted)return;let a=p("div"),l=()=>Math.max(120,(o.clientWidth||720)-zn),c=x=>{a.replaceChildren(Ge(i,x)),u.show(x)},u=new ke(i,l(),c),m=new ResizeObserver(()=>u.setWidth(l()));m.observe(o),s.addEventListener("abort",()=>m.disconnect());let{events:d,peak:f,focus:h,remarks:g}=i.info,y=p("span",{class:"zoom"},A("peak","go to the peak",()=>c(f)),A("end","go to the end",()=>c(d)),A("\u2212","zoom out",()=>u.zoomBy(1/3)),A("+","zoom in",()=>u.zoomBy(3)),A("fit","show the whole trace",()=>u.reset()));o.querySelector(".nbt-caption")?.setAttribute("slot","caption");let b=p("div",{class:"row"},p("slot",{name:"caption"}));d>1&&b.append(y),I(o,...d>1?[u.element]:[],b,a),c(h),t.querySelectorAll(".nbt-remark").forEach((x,M)=>{j(x,"go to that moment",()=>c(g[M]??h))})}function Bn(n,e){let t=n.card.querySelector(".nbt-segments"),s=t?.lastElementChild,o=async()=>{if(!t?.open||s.shadowRoot)return;let r=await n.ask("segments",{device:[e]});r&&!s.shadowRoot&&I(s,wt(r,s.clientWidth||720))};t?.addEventListener("toggle",o),o()}var Fn=2e3;function St(n){let{card:e,choices:t,signal:s}=n,o=A("refresh","refresh",async()=>{t.set("pressed",!0),await n.reopen("refresh")});t.delete("pressed")&&queueMicrotask(()=>o.focus({preventScroll:!0}));let r=A("auto","refresh every two seconds",()=>{t.set("auto",!t.get("auto")),r.ariaPressed=String(t.get("auto"))});r.ariaPressed=String(!!t.get("auto"));let[i,a]=[!1,!1],l=new IntersectionObserver(u=>{i=u.at(-1)?.isIntersecting??!1});l.observe(e);let c=setInterval(async()=>{let u=a||document.hidden||e.querySelector(".nbt-opened");!t.get("auto")||!i||u||(a=!0,await n.reopen("refresh"),a=!1)},Fn);return s.addEventListener("abort",()=>{clearInterval(c),l.disconnect()}),[o,r]}function kt({card:n,choices:e}){let t=new Map;for(let s of n.querySelectorAll("details")){let o=s.firstElementChild,r=(o?.querySelector("span")??o)?.textContent??"";t.set(r,(t.get(r)??0)+1);let i=`fold ${r} ${t.get(r)}`;e.get(i)&&(s.open=!0),s.addEventListener("toggle",()=>e.set(i,s.open))}}function Et(n,e){let{card:t}=n,s=i=>[...t.querySelectorAll(i)],o=_n(n,e);s(".nbt-table").forEach((i,a)=>{ft(i,e.tables[a]??[],n.choices,`sort ${a}`),e.openable&&ve(n,i,o,{generation:[e.generation]})}),kt(n);let r=({target:i})=>{let a=i;a.style.textOverflow&&a.scrollWidth>a.clientWidth&&(a.title=a.textContent)};t.addEventListener("pointerover",r,{signal:n.signal});for(let i of s("[class^=nbt-rank-]"))j(i,"show this one",()=>n.reopen("choose",{device:[we(i,"rank")]}));if(e.trace!==null&&Mt(n,e.trace),!!e.refreshable){s(".nbt-head").forEach((i,a)=>{let l=(e.actions[a]??[]).map(u=>A(u,u,()=>n.reopen("act",{action:u,device:[a]}))),c=p("span",{class:"tools"},...l,...a?[]:St(n));i.append(I(p("span",{style:"margin-left:auto"}),c))});for(let i of s("[class^=nbt-release-]")){let a=[e.generation,we(i,"release")],l=A("release","release",()=>n.reopen("release",{node:a}));l.addEventListener("click",c=>c.stopPropagation()),I(i,l)}}}function _n(n,{generation:e}){let t=p("div",{class:"nbt-opened",style:"margin-top:6px"}),s,o=()=>{s?.stop(),t.remove()};return r=>{o();let i=p("div");t.replaceChildren(I(p("div"),A("close","close",o)),i),n.card.append(t),s=n.child(i,`${e}-${r}`)}}function Te(n,e,t){let s=p("input",{type:"number",min:"0",max:String(e-1),"aria-label":n,style:`width:${String(e-1).length+.4}ch`}),o=-1,r=c=>t((o+c+e)%e),i=()=>Math.max(0,Math.min(e-1,Math.round(s.valueAsNumber)));return s.addEventListener("input",()=>{s.value&&(s.validity.valid||(s.value=String(i())),t(i()))}),s.addEventListener("blur",()=>{s.value=String(o)}),{element:p("span",{class:"stepper"},p("span",{class:"muted"},n),A("\u25C2",`previous on ${n}`,()=>r(-1)),s,A("\u25B8",`next on ${n}`,()=>r(1))),show:c=>{c!==o&&(s.value=String(c)),o=c}}}function Tt(n){let e=p("progress",{max:"1",value:"0",hidden:"","aria-label":"values read"}),t,s=r=>{t=r?Symbol():void 0,e.hidden=!r,o.textContent=o.ariaLabel=o.title=r?"stop":"read all"},o=A("read all","read all",async()=>{s(!t);let r=t;for(let i=!0;r&&t===r;i=!1){let a=await n.ask("finish",{restart:i});if(!a)return s(!1);if(e.value=a.progress,a.done)return n.reopen()}});return p("span",{class:"row"},o,e)}function At(n){let e=new Map;for(let t of n.card.querySelectorAll("details")){let s=/\bnbt-child-(\w+)/.exec(t.className)?.[1];if(!s)continue;let o,r=()=>(t.open=!0,t.style.flexBasis="100%",o??=n.child(t.lastElementChild,s),o);t.addEventListener("toggle",()=>{t.open?r():t.style.flexBasis=""}),t.open&&r(),e.set(s,r)}return e}function Lt(n,e){let t=p("div",{class:"nbt-opened"}),s=p("div"),o,r=()=>{o?.child.stop(),o=void 0,t.remove()},i=c=>(o?.number!==c&&(o={number:c,child:n.child(s,String(c))}),a.show(c),t.isConnected||n.card.append(t),o.child),a=Te("sequence",e,i),l=p("div",{class:"row"},a.element,A("close","close",r));return t.append(I(p("div",{style:"margin:6px 0 2px"}),l),s),i}async function me({single:n,bytes:e}){let t=await K(e);return n?new Float32Array(t):new Float64Array(t)}var oe=n=>n.reduce((e,t)=>e*t,1),re=n=>n.map((e,t)=>oe(n.slice(t+1)));var[Ae,Le,Pe,Ne]=[1,2,4,8],ie=({count:n,reduced:e})=>n.map((t,s)=>e[s]?1:t);function Pt({ask:n}){return{async tile(e,t,s){let o=await n("tile",{...e,pool:t,average:s});if(!o)return;let[r,i,a]=await Promise.all([me(o.high),o.low&&me(o.low),K(o.flags)]);return{...o,high:r,low:i??r,flags:new Uint8Array(a)}},texts:e=>n("texts",e),probe:e=>n("probe",e),stats:(e,t)=>n("stats",{...e,all:t}),find:(e,t)=>n("find",{...e,...t}),largest:(e,t)=>n("largest",{...e,most:[t]}),spread:(e,t)=>n("spread",{...e,exact:t})}}var Z=n=>["mean","max","rms"].includes(n),Nt=n=>n!=="slider"&&!Z(n),ae=class n{shape;axes;constructor(e,t){this.shape=e;let s={columns:e.length-1,rows:e.length-2,panels:null,colour:null},o=["rows","columns","panels","colour"];this.axes=e.map((r,i)=>({role:o.find(a=>(t??s)[a]===i)??"slider",index:0,start:0,count:r,step:1}))}use(e){return this.axes[e]}axisOf(e){return this.axes.findIndex(t=>t.role===e)}get form(){return JSON.stringify(this.axes.map(({role:e,start:t,count:s,step:o})=>[e,t,s,o]))}get isUsual(){return this.form===new n(this.shape).form}get reduction(){return this.axes.map(e=>e.role).find(Z)}setRole(e,t){let s=this.use(e),o=Nt(t)?this.axisOf(t):-1;if(s.role==="columns"&&o<0){let i=["rows","panels","slider"].map(a=>this.axisOf(a)).find(a=>a>=0);if(i===void 0)return!1;this.use(i).role="columns"}o>=0&&(this.use(o).role=s.role),s.role=t;for(let r of this.axes)Z(t)&&Z(r.role)&&(r.role=t);return this.#e(),!0}select(e){let s=e.flatMap((r,i)=>typeof r=="number"?[]:[i]).filter(r=>!Z(this.use(r).role));if(!s.length)throw new Error("leave at least one axis to show, with :");let o=this.axes.flatMap((r,i)=>Nt(r.role)?[i]:[]);if(e.forEach((r,i)=>{let a={start:0,count:this.shape[i],step:1},l=typeof r=="number"?{...a,role:"slider",index:r}:r;Object.assign(this.use(i),l)}),String(s)!==String(o)){let r=["columns","rows","panels"];for(let[i,a]of s.reverse().entries())this.use(a).role=r[i]??"slider"}this.#e()}#e(){for(let[e,t]of this.axes.entries())t.role==="colour"&&(t.count<3||this.axisOf("rows")<0)&&(t.role="slider"),t.role==="slider"&&(this.position(e,t.index)===void 0&&(t.index=t.start),Object.assign(t,{start:0,count:this.shape[e],step:1}))}indexAt(e,t){let{start:s,step:o}=this.use(e);return s+t*o}position(e,t){let{start:s,count:o,step:r}=this.use(e),i=(t-s)/r+0;return Number.isInteger(i)&&i>=0&&i<o?i:void 0}selection(e={},t=!1){let s=this.axes.map((o,r)=>{let i=e[r];return i?{...o,start:this.indexAt(r,i.start),count:i.stop-i.start}:o.role==="slider"&&!t?{start:o.index,count:1,step:1}:o});return{start:s.map(o=>o.start),count:s.map(o=>o.count),step:s.map(o=>o.step),reduced:this.axes.map(o=>Number(Z(o.role))),reduction:this.reduction??"mean"}}};function _({start:n,step:e,reduced:t},s){return s.map((o,r)=>t[r]?null:(n[r]??0)+o*(e[r]??1))}var Ye=n=>Number.isNaN(n)?"nan":n>0?"inf":"-inf";function Ct(n,e){let t=Math.abs(n).toExponential(99).replace(".","").split("e")[0]??"",s=/^50*$/.test(t.slice(e))&&Number(t[e-1])%2===0;return Number((s?n*(1-2**-52):n).toPrecision(e))}function Ve(n,e,t=e){let s=Ct(n,e),[o="",r=""]=s.toExponential(e-1).split("e"),i=Number(r);if(i>=-4&&i<t)return String(Number(s.toPrecision(e)));let a=String(Math.abs(i)).padStart(2,"0");return`${o.includes(".")?o.replace(/\.?0+$/,""):o}e${i<0?"-":"+"}${a}`}function pe(n,e){if(!Number.isFinite(n))return Ye(n);let t=Ve(n,e);return t.includes("e+")&&Math.abs(n)<1e6?String(Ct(n,Math.floor(Math.log10(Math.abs(n)))+1)):t}function $t(n,e){if(!Number.isFinite(n))return Ye(n);if(n===0)return Object.is(n,-0)?"-0.0":"0.0";let t=e?Math.fround:Number,s=1;for(;s<17&&t(Number(n.toPrecision(s)))!==n;)s++;if(e&&Math.abs(Number(n.toPrecision(s)))>=1e7)return Ve(n,s);let o=Ve(n,s,16);return/[.e]/.test(o)?o:`${o}.0`}function F({origin:n,exponent:e,whole:t},s,o=3){if(!Number.isFinite(s))return Ye(s);if(t&&(n!=="0"||Number.isInteger(s)))return String(BigInt(n)+BigInt(Math.round(s)));if(!e||!s)return pe(s,o);let r=Math.log10(Math.abs(s))+e*Math.log10(2),i=Math.sign(s)*10**(r-Math.floor(r));return`${pe(i,o)}e${r<0?"":"+"}${Math.floor(r)}`}function X(n,e,t){let s=Math.floor(Math.log10(Math.max(Math.abs(n),Math.abs(e))/(e-n)));return e>n&&s>1?Math.min(17,s+t):t}function de(n,e){let t=100*n/e;return t>0&&t<.01?"<0.01%":n<e&&t>=99.5?">99%":`${pe(t,2)}%`}var G=n=>n.toLocaleString("en");var Dn=4096,Xe=96;function Ot(n,e,t,s){let o=(r,i,a)=>{let[l,c]=[e[r]??[],t[r]??[]];for(let u=0;u<(n[r]??0);u++){let[m,d]=[i+(l[u]??0),a+(c[u]??0)];r===n.length-1?s(m,d):o(r+1,m,d)}};o(0,0,0)}function Ce(n,e,t){let s=re(e);return n.map((o,r)=>Array.from({length:o},(i,a)=>t(r,a)*(s[r]??0)))}var $e=class n{#e;#s;#n;static async unpack(e,t){let s=t.absent?new Uint8Array(await K(t.absent)):void 0;return new n(e,await me(t.values),s)}constructor(e,t,s){this.#e=e,this.#s=t,this.#n=s}#t(e){let{start:t,count:s,step:o,reduced:r,reduction:i}=e,a=ie(e),l=Ce(s,this.#e.shape,(h,g)=>(t[h]??0)+g*(o[h]??1)),c=Ce(s,a,(h,g)=>r[h]?0:g),[u,m]=[new Float64Array(oe(a)),new Uint32Array(oe(a))],d=r.includes(1)?i:void 0;Ot(s,l,c,(h,g)=>{if(this.#n?.[h]&&!this.#e.spread.sparse)return;let[y,b]=[this.#s[h]??0,u[g]??0];d==="max"?u[g]=Math.max(b,Math.abs(y)):u[g]=d?b+(d==="rms"?y*y:y):y,m[g]=(m[g]??0)+1-(this.#n?.[h]??0)});let f=(h,g)=>h/(m[g]??1);return{shape:a,values:d==="mean"?u.map(f):d==="rms"?u.map(f).map(Math.sqrt):u,absent:Uint8Array.from(m,h=>+!h),reduced:!!d}}#o({values:e,absent:t,reduced:s},o,r){let[i,{spread:a,boolean:l}]=[e[o]??0,this.#e];return t[o]&&!a.sparse?"--":l&&!s?i?"True":"False":a.whole&&!s||a.exponent?F(a,i,r??12):r?pe(i,r):$t(i,this.#s instanceof Float32Array&&!s)}#r(e,t){if(t===void 0)return{index:null,text:null};let s=re(e.shape);return{index:e.shape.map((r,i)=>Math.floor(t/(s[i]??1))%r),text:this.#o(e,t)}}#i({values:e,absent:t},s){let o=[];return e.forEach((r,i)=>{!t[i]&&s(r)&&o.push(i)}),o}async tile(e,t,s){let o=this.#t(e),{shape:r,values:i,absent:a}=o,l=r.map((M,w)=>Math.ceil(M/(t[w]??1))),c=oe(l),[u,m,d,f]=[NaN,NaN,0,0].map(M=>new Float64Array(c).fill(M)),h=new Uint8Array(c),g=Ce(r,r,(M,w)=>w),y=Ce(r,l,(M,w)=>Math.floor(w/(t[M]??1)));if(Ot(r,g,y,(M,w)=>{let E=i[M]??0;if(!a[M]){if(!Number.isFinite(E)){h[w]=(h[w]??0)|(E>0?Le:E<0?Pe:Ae);return}E>=(u[w]??0)||(u[w]=E),E<=(m[w]??0)||(m[w]=E),d[w]=(d[w]??0)+(s==="rms"?E*E:E),f[w]=(f[w]??0)+1}}),oe(t)>1){if(!s)return{low:u,high:m,flags:h};let M=d.map((E,v)=>E/(f[v]??0)),w=s==="rms"?M.map(Math.sqrt):M;return{low:w,high:w,flags:h}}if(c>Dn)return{low:u,high:m,flags:h};let b=X(...this.#e.spread.range,3),x=M=>Array.from(i,(w,E)=>this.#o(o,E,M));return{low:u,high:m,flags:h,exact:x(),short:x(b)}}async texts(e){let t=this.#t(e);return{texts:Array.from(t.values,(s,o)=>this.#o(t,o))}}#a(e,t){let{values:s}=e,o=r=>t.reduce((i,a)=>r*(s[a]??0)>r*(s[i]??0)?a:i);return t.length?[o(-1),o(1)]:[void 0,void 0]}async probe(e){let t=this.#t(e),s=c=>this.#i(t,c),[o,r]=this.#a(t,s(Number.isFinite)),i=(c=0)=>Math.abs(t.values[c]??0),a=s(c=>c===-1/0),l=[s(Number.isNaN)[0],s(c=>c===1/0)[0],a.length===1?a[0]:void 0,i(o)>i(r)?o:r,a[0],t.values.length===1?0:void 0];return this.#r(t,l.find(c=>c!==void 0))}async stats(e){let t=this.#t(e),{values:s}=t,o=m=>this.#i(t,m).length,r=this.#i(t,Number.isFinite),[i,a]=this.#a(t,r),l=[];if(i!==void 0&&a!==void 0){let[m=0,d=0]=[s[i],s[a]],f=X(m,d,4),h=M=>r.reduce((w,E)=>w+M(s[E]??0),0)/r.length,g=m+h(M=>M-m),y=Math.sqrt(h(M=>(M-g)**2)),b={...this.#e.spread,whole:this.#e.spread.origin!=="0"},x=M=>this.#o(t,M,f).replace("True","1").replace("False","0");l.push(["min",x(i)],["max",x(a)],["mean",F(b,g,f)],["std",F({...b,whole:!1},y,4)],["zeros",de(o(M=>M===0),o(()=>!0))])}for(let[m,d]of Object.entries({NaN:NaN,"+inf":1/0,"-inf":-1/0})){let f=o(h=>Object.is(h,d));f&&l.push([m,G(f)])}let[c,u]=[i,a].map(m=>this.#r(t,m).index);return{pairs:l,argmin:c??null,argmax:u??null}}async find(e,{after:t,backwards:s,threshold:o}){let r=this.#t(e),i=this.#i(r,u=>o===null?!Number.isFinite(u):Math.abs(u)>o),a=re(r.shape),l=t?.reduce((u,m,d)=>u+m*(a[d]??0),0),c=s?i.findLast(u=>u<(l??1/0)):i.find(u=>u>(l??-1));return this.#r(r,c)}async largest(e,t){let s=this.#t(e),o=l=>Math.abs(s.values[l]??0),r=this.#i(s,Number.isFinite),i=Float64Array.from(r,o).sort().at(-Math.min(t,r.length))??0;return{found:r.filter(l=>o(l)>=i).sort((l,c)=>o(c)-o(l)).slice(0,t).map(l=>this.#r(s,l))}}async spread(e){let t=this.#t(e),{formats:s,quantiles:o,spread:r}=this.#e,i=this.#i(t,Number.isFinite),a=Float64Array.from(i,h=>t.values[h]??0).sort(),l=a.filter(h=>h>=(r.fillBelow??-1/0)),[c=0,u=0]=[l[0],l.at(-1)],m=new Array(Xe).fill(0);for(let h of l){let g=Math.min(Xe-1,Math.floor((h-c)/(u-c||1)*Xe));m[g]=(m[g]??0)+1}let d=a.map(h=>Math.abs(Number(r.origin)+h*2**r.exponent)),f=(h,g)=>d.filter(y=>y>h&&y<=g).length;return{low:c,high:u,counts:l.length?m:null,quantiles:o.map(h=>l[Math.floor(h*(l.length-1))]??null),lost:Object.values(s).map(([h,g])=>[f(h,1/0),f(0,g)]),total:a.length,exact:!0}}};function qn(n,e,t){let s=n.split(":").map(h=>h.trim()),o=h=>s.length>1&&["","None"].includes(h);if(s.length>3||!s.every(h=>o(h)||/^[+-]?\d+$/.test(h)))throw new Error(`"${n}" is no index or slice`);let[r,i,a]=s.map(h=>o(h)?void 0:Number(h));if(s.length===1&&r!==void 0){if(r<-e||r>=e)throw new Error(`${r} is outside axis ${t}, of length ${e}`);return r<0?r+e:r}let l=a??1;if(!l)throw new Error("a step can't be 0");let[c,u]=l>0?[0,e]:[-1,e-1],m=h=>Math.max(c,Math.min(u,h<0?h+e:h)),d=r===void 0?l>0?c:u:m(r),f=Math.ceil(((i===void 0?l>0?u:c:m(i))-d)/l);if(f<1)throw new Error(`"${n}" selects nothing of axis ${t}`);return{start:d,count:f,step:f>1?l:1}}function It(n,{shape:e,axes:t,rank:s}){let r=(/^[\w.\s]*\[(.*)\]\s*$/.exec(n)?.[1]??n).split(",").map(c=>c.trim());r.at(-1)===""&&r.pop();let i=r.indexOf("..."),a=s-r.length+ +(i>=0);if(a<0)throw new Error(`that is too many indices for ${s} axes`);r.splice(i<0?r.length:i,+(i>=0),...new Array(a).fill(":"));let l=r.map((c,u)=>qn(c,e[t.indexOf(u)]??1,u));return t.map(c=>l[c]??0)}function Ht({start:n,count:e,step:t},s){let o=n+(e-1)*t+Math.sign(t),[r,i]=t>0?[0,s]:[s-1,-1];if(t===1)return e===s?":":`${n}:${o}`;let a=(i-o)*Math.sign(t)<Math.abs(t);return`${n===r?"":n}:${a?"":o}:${t}`}function Oe(n,{shape:e,axes:t,rank:s},o=[]){let r=new Array(s).fill("0");return t.forEach((i,a)=>{let[l=0,c=1,u=1]=[n.start,n.count,n.step].map(g=>g[a]),[m=1,d=1]=[e[a],o[a]],f=Math.min(l,l+(c-1)*u)*d,h=Math.min(m-f,((c-1)*Math.abs(u)+1)*d);d>1?r[i]=Ht({start:f,count:h,step:1},m):c===1&&!n.reduced[a]?r[i]=String(l):r[i]=Ht({start:l,count:c,step:u},m)}),`[${r.join(", ")}]`}function Rt(n,e){let{start:t,count:s,step:o,reduced:r,reduction:i}=n,a=s.flatMap((b,x)=>b>1||r[x]?[x]:[]),l=b=>a.flatMap((x,M)=>b(x)?[M]:[]),c=b=>b.length>1?`(${b.join(", ")})`:String(b[0]),u=l(b=>r[b]);if(e.library==="numpy"){let b=e.name+Oe(n,e),x=`axis=${c(u)}`,M={mean:`${b}.mean(${x})`,max:`abs(${b}).max(${x})`,rms:`(${b}.astype(float) ** 2).mean(${x}) ** 0.5`};return u.length?M[i]:b}let m={...n,start:t.map((b,x)=>Math.min(b,b+((s[x]??1)-1)*(o[x]??1))),step:o.map(Math.abs)},d=l(b=>(o[b]??1)<0),f=e.name+Oe(m,e)+(d.length?`.flip(${d.join(", ")})`:""),[h,g]=[e.spread.whole?`${f}.double()`:f,`dim=${c(u)}`],y={mean:`${h}.mean(${g})`,max:`${h}.abs().amax(${g})`,rms:`${h}.square().mean(${g}).sqrt()`};return u.length?y[i]:f}var He=class n{session;setup;original;factors;engine;choices;cursor;#e=[];static async open(e,t){let s=t.local?.pool??[],o=s.some(a=>a>1),r={...t,shape:t.shape.map((a,l)=>Math.ceil(a/(s[l]??1))),labels:t.labels.map((a,l)=>(s[l]??1)>1?null:a),...o&&{home:null,panels:null}},i=r.local&&await $e.unpack(r,r.local);return new n(e,r,t,i??Pt(e))}constructor(e,t,s,o){this.session=e,this.setup=t,this.original=s,this.factors=s.local?.pool??[],this.engine=o;let r=`explorer ${t.shape}`,i=t.imaging?.on?t.imaging:void 0;this.choices=e.choices.get(r)??{layout:new ae(t.shape,i),colouring:zt(t,!!i),exploring:!1,open:new Set},e.choices.set(r,this.choices)}get layout(){return this.choices.layout}get isImage(){return this.choices.colouring.image}setImage(e){this.choices.layout=new ae(this.setup.shape,e&&this.setup.imaging||void 0),this.choices.colouring=zt(this.setup,e),this.tell("layout")}on(e,t){this.#e.push([e,t])}tell(e){for(let[t,s]of this.#e)t.includes(e)&&s()}jumpTo(e){this.layout.axes.some((s,o)=>e[o]===null!==Z(s.role))&&(this.choices.layout=new ae(this.setup.shape));let{layout:t}=this;t.axes.forEach((s,o)=>{let r=e[o]??null;r!==null&&(s.role==="slider"?s.index=r:t.position(o,r)===void 0&&Object.assign(s,{start:0,count:t.shape[o],step:1}),s.role==="panels"&&(t.position(o,r)??0)>=64&&Object.assign(s,{start:r,count:(t.shape[o]??0)-r,step:1}))}),this.cursor=e,this.tell("layout"),this.tell("jump")}name(e){return Oe(e,this.original,this.factors)}only(e){let t=this.layout.selection(),s=(i,a)=>e.map((l,c)=>l===null?a[c]??0:i(l)),[o,r]=[s(i=>i,t.start),s(()=>1,t.count)];return{...t,start:o,count:r,step:s(()=>1,t.step)}}label(e,t){return this.setup.labels[e]?.[t]}labelsAt(e){return e.map((s,o)=>{let r=s===null?void 0:this.label(o,s);return r===void 0?"":`${this.setup.dims[o]} ${r}`}).filter(Boolean).join(", ")}};function zt(n,e){return{map:e&&n.colormap==="auto"?"viridis":n.colormap,norm:"linear",range:e?"full":"robust",pooling:e?"mean":"largest",separate:e,image:e}}var Wn={rows:"rows",columns:"columns",panels:"panels",slider:"slider"},Un={mean:"mean",max:"max |x|",rms:"rms"};function Bt(n){let e=p("div",{class:"row axes"}),t="",s=[],o=()=>{let r=`${n.layout.form} ${n.choices.exploring}`;if(r!==t){let i=e.getRootNode().activeElement?.ariaLabel,a=n.layout.axes.map((l,c)=>Kn(n,c));e.replaceChildren(...a.flatMap(([l])=>l.firstChild?[l]:[])),[t,s]=[r,a.map(([,l])=>l)],[...e.querySelectorAll("select")].find(l=>l.ariaLabel===i)?.focus()}for(let i of s)i()};return n.on(["layout"],o),o(),e}function Kn(n,e){let{setup:t,choices:s}=n,[o="",r=1,i]=[t.dims[e],t.shape[e],()=>n.layout.use(e)],a=p("span",{class:"tools"}),l=u=>{i().index=u,n.tell("layout")},c=()=>{};if(i().role==="slider"){let u=Te(o,r,l),m=p("input",{type:"range",max:String(r-1),"aria-label":`slide ${o}`}),d=p("span");m.addEventListener("input",()=>l(m.valueAsNumber)),a.append(u.element,...s.exploring?[m]:[],d),c=()=>{let[{index:f},h]=[i(),n.factors[e]??1];u.show(f),m.value=String(f),d.textContent=h>1?`\xD7${h}`:n.label(e,f)??""}}else s.exploring&&a.append(p("span",{class:"muted"},o));if(s.exploring){let u={...Wn,...!t.spread.sparse&&Un,...[3,4].includes(r)&&{colour:"colour"}},m=se(`role of ${o}`,u,i().role,d=>{n.layout.setRole(e,d)&&n.tell("layout"),m.value=i().role});a.append(m)}return[a,c]}function Qe(n,e){try{let t=It(e,n.original).map((o,r)=>{let i=n.factors[r]??1;if(typeof o=="number")return Math.floor(o/i);if(i===1)return o;if(o.step!==1)throw new Error("what was saved pooled can't be stepped");let a=Math.floor(o.start/i);return{start:a,count:Math.ceil((o.start+o.count)/i)-a,step:1}});if(t.some(o=>typeof o!="number"&&o.step!==1)&&n.setup.spread.sparse)throw new Error("a sparse tensor can't be stepped");return t.every(o=>typeof o=="number")?n.jumpTo(t):n.layout.select(t),n.tell("layout"),""}catch(t){return t.message}}function Ft(n){let e=p("input",{class:"slices","aria-label":"slice",spellcheck:"false"}),t=p("span",{class:"small",role:"alert"}),s=(i,a)=>Object.assign(t,{textContent:i,className:`small ${a}`}),o=()=>{e.value=n.name(n.layout.selection()),e.size=Math.max(14,e.value.length),s("","")};e.addEventListener("change",()=>s(Qe(n,e.value),"warning"));let r=A("copy","copy as Python",async()=>{let a=n.factors.some(l=>l>1)?n.setup.name+e.value:Rt(n.layout.selection(),n.setup);s(a,"muted"),await navigator.clipboard?.writeText(a).catch(()=>s(`${a} (not copied)`,"muted"))});return n.on(["layout"],o),o(),p("span",{class:"row"},p("span",{class:"tools"},p("code",{},n.setup.name),e,r),t)}var le=n=>Object.fromEntries(n.map(e=>[e,e]));function _t(n){let e=p("div",{class:"row panel"}),t=r=>{Object.assign(n.choices.colouring,r),n.tell("colour")},s=n.setup.spread.sparse?{}:le(["mean","rms"]),o=[["map",le([...new Set(["auto",...n.setup.choices])]),r=>r.map,r=>t({map:r})],["scale",le(["linear","log","symlog"]),r=>r.norm,r=>t({norm:r})],["range",le(["robust","full"]),r=>Array.isArray(r.range)?"":r.range,r=>t({range:r})],["pooling",{largest:"largest |x|",...le(["max","min"]),...s},r=>r.pooling,r=>t({pooling:r})],["panels",le(["shared","separate"]),r=>r.separate?"separate":"shared",r=>t({separate:r==="separate"})]];for(let[r,i,a,l]of o){let c=se(`colour ${r}`,i,a(n.choices.colouring),l);n.on(["colour","layout"],()=>{c.value=a(n.choices.colouring)}),e.append(p("label",{class:"tools"},p("span",{class:"muted"},r),c))}return e}var Ie=90;function jt(n,e){let t=p("div",{class:"panel distribution"}),s=!1,o=()=>{},r=R(async()=>{if(!n.choices.open.has("distribution"))return;let i=await n.engine.spread(n.layout.selection(),s);if(s=!1,!i)return;if(!i.counts)return t.replaceChildren("there is no finite value");let a=A("count exactly","count exactly",()=>{s=!0,a.disabled=!0,r()}),[l,c]=Vn(n,i,e());o=c;let u=h=>F(n.setup.spread,h,X(i.low,i.high,4)),m=n.setup.spread.sparse?" stored":"",d=`${i.exact?"all":"a sample of"} ${G(i.total)} finite${m} values`,f=n.setup.quantiles.map((h,g)=>{let y=i.quantiles[g]??null;return p("span",{},p("span",{class:"muted"},`${100*h}% `),y===null?"unknown":u(y))});t.replaceChildren(l,p("div",{class:"row spread small",style:`width:${e()}px`},...[u(i.low),"square-root heights; drag to set the colour range",u(i.high)].map((h,g)=>p("span",{class:g===1?"muted":""},h))),p("div",{class:"row"},...f,p("span",{class:"muted"},d),...i.exact?[]:[a]),Gn(n,i))});return n.on(["layout"],r),n.on(["colour"],()=>o()),r(),t}function Gn({setup:n},{lost:e,total:t,exact:s}){let o=(i=0)=>i?s?`${G(i)} (${de(i,t)})`:`about ${de(i,t)}`:s?"0":"none seen",r=(i,a,l)=>p("tr",{},p("th",{},a),...l.map(c=>p(i,{},c)));return p("table",{},r("th","",Object.keys(n.formats)),r("td","would overflow",e.map(([i])=>o(i))),r("td","would flush to 0",e.map(([,i])=>o(i))))}function Vn(n,{low:e,high:t,counts:s},o){let r=p("canvas",{role:"img","aria-label":"histogram"}),i=s??[],a=()=>{let m=W(r,o,Ie);if(!m)return;let{range:d}=n.choices.colouring;if(Array.isArray(d)){let[g=0,y=0]=d.map(b=>(b-e)/(t-e)*o);m.fillStyle="rgba(230, 160, 20, 0.25)",m.fillRect(g,0,y-g,Ie)}m.fillStyle=n.setup.marks.ink;let[f,h]=[Math.max(...i),o/i.length];i.forEach((g,y)=>{let b=g?Math.max(1.5,Math.sqrt(g/f)*Ie):0;m.fillRect(Math.round(y*h),Ie-b,Math.max(1,Math.round(h)-1),b)})},l,c=({offsetX:m})=>e+Math.max(0,Math.min(1,m/o))*(t-e),u=m=>{n.choices.colouring.range=m,n.tell("colour")};return r.addEventListener("pointerdown",m=>{r.setPointerCapture(m.pointerId),l=c(m)}),r.addEventListener("pointermove",m=>{let d=c(m);l!==void 0&&d!==l&&u([Math.min(l,d),Math.max(l,d)])}),r.addEventListener("lostpointercapture",()=>{l=void 0}),r.addEventListener("dblclick",()=>u("robust")),a(),[r,a]}function Dt(n){let{engine:e}=n,t=p("div",{class:"row",role:"status"}),s=()=>n.layout.selection({},!0),o=(f,h,g)=>{h!==void 0&&(t.textContent=h?"":g,h&&n.jumpTo(_(f,h)))},r=async(f,h)=>{let g=s(),y=n.cursor?.map((M,w)=>M===null?0:n.layout.position(w,M)),b=y?.every(M=>M!==void 0)?y:null;t.textContent="searching\u2026";let x=await e.find(g,{after:b,backwards:f,threshold:h});x&&!x.index&&b&&(x=await e.find(g,{after:null,backwards:f,threshold:h})),o(g,x?.index,"there is none")},i=(f,h)=>[A("\u25C2",`previous ${f}`,()=>r(!0,h())),A("\u25B8",`next ${f}`,()=>r(!1,h()))],a=f=>async()=>{let h=s();o(h,(await e.stats(h,!0))?.[f],"there is no finite value")},l=p("input",{class:"box",type:"number",step:"any",min:"0",value:"1","aria-label":"threshold"}),c=p("input",{class:"box",type:"number",min:"1",max:"100",value:"10","aria-label":"how many"}),u=async()=>{let f=s(),h=await e.largest(f,Math.max(1,Math.min(100,Math.round(c.valueAsNumber)||10))),g=({index:y,text:b})=>{let x=_(f,y??[]),M=`${n.name(n.only(x))} = ${b}`;return A(M,M,()=>n.jumpTo(x))};t.replaceChildren(...(h?.found??[]).map(g))},m=(...f)=>p("span",{class:"tools"},...f),d=p("div",{class:"row"},m("NaN or inf",...i("NaN or infinity",()=>null)),m(A("min","go to the minimum",a("argmin")),A("max","go to the maximum",a("argmax"))),m("|x| >",l,...i("beyond the threshold",()=>Math.abs(l.valueAsNumber||0))),m(c,A("largest","list the largest",u)));return p("div",{class:"panel"},d,t)}var[Ze,Yn,qt,Wt]=[10,18,112,2**16],Xn=4e6,Jn={ArrowUp:[-1,0],ArrowDown:[1,0],ArrowLeft:[0,-1],ArrowRight:[0,1],PageUp:[-Ze,0],PageDown:[Ze,0]};function Ut(n,e){let t=p("table",{role:"grid","aria-label":"values"}),s=p("div",{},t),o=p("div",{class:"grid",tabindex:"0","aria-label":"scroll the values"},s),r=p("span",{class:"muted small",role:"status"}),[i,a,l,c]=[[0,0],[0,0],[0,0],[0,0]],u="",m=v=>[v(0),v(1)],d=()=>{let[v,T]=[n.layout.axisOf("rows"),n.layout.axisOf("columns")];return v<0?[T,-1]:[v,T]},f=()=>m(v=>n.layout.axes[d()[v]]?.count??1),h=()=>m(v=>Math.min(f()[v],v?Math.max(1,Math.floor(e()/qt)):Ze)),g=v=>f()[v]-h()[v],y=v=>Math.min(Xn,g(v)*(v?qt:Yn)),b=async(v,T)=>{let{layout:k}=n,[S,L]=d(),N={};for(let C of["panels","colour"])N[k.axisOf(C)]={start:0,stop:1};for(let C of[0,1])N[d()[C]]={start:v[C],stop:v[C]+T[C]};let $=k.selection(N),O=(await n.engine.texts($))?.texts,z=(C,P)=>S<L||L<0?C*T[1]+P:P*T[0]+C;return r.textContent=n.name($),O&&Array.from({length:T[0]},(C,P)=>Array.from({length:T[1]},(H,D)=>O[z(P,D)]??""))},x=(v,T)=>{let k=d()[v],S=k<0?void 0:n.layout.indexAt(k,T);return S===void 0?"":`${S*(n.factors[k]??1)} ${n.label(k,S)??""}`},M=()=>{for(let v of t.querySelectorAll("td")){let T=m(S=>Number(v.dataset[S?"column":"row"])),k=S=>(T[S]-a[S])*(T[S]-l[S])<=0;v.ariaSelected=String(k(0)&&k(1))}},w=R(async()=>{if(!n.choices.open.has("values"))return;u!==n.layout.form&&([u,i,a,l]=[n.layout.form,[0,0],[0,0],[0,0]],o.scrollTo(0,0));let v=i,T=await b(v,h());if(!T||u!==n.layout.form)return;let k=p("tr",{},p("th"),...(T[0]??[]).map(($,O)=>p("th",{},x(1,v[1]+O)))),S=($,O)=>{let z=C=>({"data-row":`${v[0]+O}`,"data-column":`${v[1]+C}`});return p("tr",{},p("th",{},x(0,v[0]+O)),...$.map((C,P)=>p("td",z(P),C)))};t.replaceChildren(k,...T.map(S));let[L,N]=[t.offsetHeight,t.offsetWidth];Object.assign(o.style,{height:`${L}px`,width:`${N}px`}),Object.assign(s.style,{height:`${L+y(0)+16}px`,width:`${N+y(1)+16}px`}),M()}),E=async()=>{let v=m(S=>Math.abs(l[S]-a[S])+1),T=v[0]*v[1]>Wt,k=T?void 0:await b(m(S=>Math.min(a[S],l[S])),v);T&&(r.textContent=`at most ${Wt} values can be copied`),k&&(await navigator.clipboard.writeText(k.map(S=>S.join("	")).join(`
`)),r.textContent=`copied ${r.textContent}`)};o.addEventListener("scroll",()=>{let v=[o.scrollTop,o.scrollLeft],T=S=>Math.abs(v[S]-c[S])>=1,k=S=>Math.round(Math.min(1,v[S]/(y(S)||1))*g(S));[i,c]=[m(S=>T(S)?k(S):i[S]),v],w()});for(let v of["pointerdown","pointerover"])t.addEventListener(v,T=>{let{row:k,column:S}=T.target.dataset;k===void 0||!T.buttons||(l=[Number(k),Number(S)],v==="pointerdown"&&!T.shiftKey&&(a=l),M())});return o.addEventListener("keydown",v=>{let T=Jn[v.key],k=(v.ctrlKey||v.metaKey)&&v.key==="c";if(!(!T&&!k)){if(v.preventDefault(),!T)return void E();l=m(S=>Math.max(0,Math.min(f()[S]-1,l[S]+T[S]))),v.shiftKey||(a=l),i=m(S=>Math.min(l[S],Math.max(i[S],l[S]-h()[S]+1))),c=m(S=>i[S]/(g(S)||1)*y(S)),o.scrollTo(c[1],c[0]),w()}}),n.on(["layout"],w),queueMicrotask(w),p("div",{class:"panel"},o,p("div",{class:"row"},A("copy","copy the selected values",E),r))}var et=12,Qn={max:"maximum",min:"minimum",mean:"mean",rms:"rms"},tt=n=>[0,2,4].map(e=>Number.parseInt(n.replace("#","").slice(e,e+2),16));function Zn(n){let e=Math.floor(n.length/500)+ +(n.length>=64),[t=0,s=0,o=0,r=0]=[0,e,-1-e,-1].map(a=>n.at(a)),i=(o-s)/4;return s===o?[t,r]:[t>=s-4*i?t:s-i,r<=o+4*i?r:o+i]}function Kt(n,{spread:e},t,s){let[o,r]=e.range,[i,a]=[o<0&&r>0,o<0&&r<=0],l=i?"largest":a?"min":"max",c=s?t.pooling==="largest"?l:t.pooling:"max",u=i&&(c==="largest"||!s&&e.sparse),m=e.fillBelow??-1/0,d=Float64Array.from(n.high,(h,g)=>{let y=n.low[g]??h,b=y>=m?y:h;return h<m?NaN:u?Math.max(h,-b):c==="min"?b:h}),f=c==="largest"?"largest |x|":Qn[c];return{values:d,magnitudes:u,words:f}}function nt(n,e,t,s){let{spread:o}=e,r=s&&t.norm!=="log"?void 0:n.filter(Number.isFinite).sort(),[i,a]=s||!r?o.range:[r[0]??0,r.at(-1)??0],l=s||!r?o.usual:Zn(r),c=Array.isArray(t.range)?t.range:void 0,[u,m]=c??(t.range==="robust"?l:[i,a]),d=t.norm==="log",f=u<0&&m>0&&!d&&!t.image;if(f&&!c&&([u,m]=[Math.min(u,-m),Math.max(m,-u)]),d){m=Math.max(m,-u)||1;let N=r?.reduce(($,O)=>O?Math.min($,Math.abs(O)):$,m)??m;u=c&&u>0?u:Math.min(m/10,Math.max(N,m*1e-12))}else o.whole&&!c&&(s||r?.every(Number.isInteger))&&([u,m]=[Math.floor(u),Math.ceil(m)]);let h=t.norm==="linear",g=s&&o.whole&&h&&!c&&m>u&&m-u<11,y=o.sparse?"pattern":"Blues",b=f?"RdBu_r":m<=0&&u<0?`${y}_r`:y,x=e.ramps[t.map==="auto"?b:t.map]??"",w=((g&&t.map==="auto"?e.categories.slice(0,m-u+1):void 0)??x.match(/.{6}/g)??[]).map(tt),E=Math.max(m,-u)/1e3,v={linear:N=>N,log:N=>Math.log(Math.abs(N)),symlog:N=>Math.sign(N)*Math.log1p(Math.abs(N)/E)}[t.norm],[T,k]=[v(u),v(m)-v(u)],S=m||o.origin!=="0"?.5:0,L=X(u,m,3);return{steps:w,top:(Math.max(a,d?-i:a)>m?"\u2265":"")+F(o,m,L),bottom:(i<u?"\u2264":"")+F(o,u,L),colour(N){let $=k>0?Math.max(0,Math.min(1,(v(N)-T)/k)):S;return w[Math.round($*(w.length-1))]??[0,0,0]}}}function ee(n,e,{marks:t,spread:s}){if(n&Ae)return t.nan;if(n&Le)return t.posinf;if(n&Pe&&!s.masked)return t.neginf;if(n&Ne)return null;if(Number.isNaN(e))return s.sparse?t.unstored:t.masked}function Gt(n,e,t,s){let{marks:o,spread:r}=t,i=new Map;e.forEach((d,f)=>{let h=ee(n.flags[f]??0,d,t);if(h===void 0)return;let g=i.get(h)??i.set(h,[]).get(h);g&&g.length<=et&&g.push(f)});let a={nan:"NaN",posinf:"+inf",neginf:"-inf",masked:"masked",unstored:"not stored"},l=[],c=[];for(let[d,f]of Object.entries(a)){let h=o[d],g=i.get(h)??[];g.length&&c.push([h,f]),g.length<=et&&!["masked","unstored"].includes(d)&&l.push(...g.map(b=>[b,h]))}i.has(null)&&c.push(["#999","hatched: not read"]);let u=e.reduce((d,f)=>d+ +!Number.isNaN(f),0);r.sparse&&u<=et&&e.length>256&&e.forEach((d,f)=>{Number.isNaN(d)||l.unshift([f,o.ink])});let m=s&&u>=16?es(n,e,t):[];return m.length&&c.push([o.outlier,"ring: far from the rest"]),{rings:[...m.map(d=>[d,o.outlier]),...l],legend:c}}function es({low:n,high:e},t,{spread:s}){let o=[];t.forEach((a,l)=>{let c=(n[l]??0)>=(s.fillBelow??-1/0)?n[l]??0:s.centre,u=Math.max((e[l]??0)-s.centre,s.centre-c);Number.isNaN(a)||u<=(o[3]?.[1]??-1)||(o.push([l,u]),o.sort((m,d)=>d[1]-m[1]).splice(4))});let r=t.length>256?2:10,i=a=>{let[l=0,c=0]=[o[a-1]?.[1],o[a]?.[1]];return l>c&&l>=r*c};return o.slice(0,[3,2,1].find(i)??0).map(([a])=>a)}var[Vt,Re,ts]=[260,44,5],ns=2**16;function Yt(n){let e=p("div",{class:"panel"}),t=null,s={max:"max |x|",...!n.setup.spread.sparse&&{rms:"rms",mean:"mean"}},o=se("profile of",s,"max",a=>{t=a==="max"?null:a,i()}),r=p("div",{class:"panel profiles"},p("div",{},o),e),i=R(async()=>{if(!n.choices.open.has("profiles"))return;let a=["columns","rows","panels"].map(c=>n.layout.axisOf(c)),l=await Promise.all(a.filter(c=>c>=0).map(c=>ss(n,c,t)));e.replaceChildren(...l)});return n.on(["layout"],i),i(),r}async function ss(n,e,t){let{layout:s,setup:o,engine:r}=n,[i,a]=[s.selection(),o.dims[e]??""],{count:l}=s.use(e),c=Math.ceil(l/ns),u=await r.tile(i,ie(i).with(e,c),t);if(!u)return p("div");let m=o.spread.fillBelow??-1/0,d=Array.from(u.high,(k,S)=>{let L=u.low[S]??0;return k<m?NaN:t?k:Math.max(Math.abs(k),L<m?0:Math.abs(L))}),f=k=>Math.abs(d[k]??0)||0,h=[...d.keys()].sort((k,S)=>f(S)-f(k)).slice(0,ts),g=p("canvas",{role:"img","aria-label":`profile along ${a}`}),y=W(g,Vt,Re),[b,x]=[f(h[0]??0)||1,Vt/d.length],M=d.some(k=>k<0)?Re/2:Re;d.forEach((k,S)=>{let L=u.flags[S]?ee(u.flags[S]??0,0,o):void 0;if(!y)return;y.fillStyle=L===null?o.marks.unstored:L??o.marks.ink;let[N,$]=L===void 0?[M,-k/b*M]:[0,Re];y.fillRect(Math.floor(S*x),N,Math.max(1,Math.floor(x)-+(x>3)),$)});let w=h.filter(k=>!Number.isNaN(d[k])).map(async k=>{let S=s.selection({[e]:{start:k*c,stop:Math.min(l,(k+1)*c)}}),L=async()=>_(S,(await r.largest(S,1))?.found[0]?.index??S.start.map(()=>0)),N=c>1?(await L())[e]??0:s.indexAt(e,k),$=n.label(e,N),O=`${N*(n.factors[e]??1)}${$===void 0?"":` ${$}`}`,z=A("",`${a} ${O}`,async()=>n.jumpTo(await L()));return z.append(p("b",{},O)," ",p("span",{class:"muted"},F(o.spread,d[k]??0))),z}),E=u.flags.some(k=>k&Ne)?" (partly read)":"",v=`along ${a}${c>1?`, in blocks of ${c}`:""}${E}`,T=p("div",{class:"row ranking","aria-label":`top of ${a}`},...await Promise.all(w));return p("div",{class:"panel"},p("div",{class:"muted small"},v),g,T)}function Xt(n,e){let[t,s]=[p("div"),p("div",{class:"panel below"})],r=Object.entries({find:()=>Dt(n),colour:()=>_t(n),profiles:()=>Yt(n),distribution:()=>jt(n,e),values:()=>Ut(n,e)}).map(([a,l])=>{let c,u=()=>{let d=n.choices.open.has(a);if(m.ariaPressed=String(d),!d)return c?.remove();c&&n.tell("layout"),c??=l(),(a==="profiles"?t:s).append(c)},m=A(a,a,()=>{n.choices.open.delete(a)||n.choices.open.add(a),u()});return u(),m});if(n.setup.imaging){let a=A("image","image",()=>n.setImage(!n.isImage)),l=()=>a.setAttribute("aria-pressed",String(n.isImage));n.on(["layout"],l),l(),r.push(a)}return{toolbar:p("div",{class:"row"},p("span",{class:"row tight"},...r),Ft(n)),beside:t,below:s}}function Jt(n){let e=p("div",{class:"row selection"}),t=R(async()=>{let{layout:s,choices:o,setup:r}=n,i=s.selection(),a=!s.reduction&&String(i.count)===String(r.shape);e.hidden=a||!o.exploring;let l=e.hidden?void 0:await n.engine.stats(i,!1);if(!l)return;let c=l.pairs.map(([m,d])=>p("span",{},p("span",{class:"muted"},`${m} `),d)),u=n.factors.some(m=>m>1);e.replaceChildren(p("i",{class:"muted"},u?"selection, of the pooled values":"selection"),...c)});return n.on(["layout"],t),t(),e}var os=50;function ze({choices:n,setup:e}){let{pooling:t}=n.colouring;return(t==="mean"||t==="rms")&&!e.spread.sparse?t:null}var Be=n=>`${n.layout.selection().start} ${ze(n)}`;function st({layout:n}){return Math.min(64,n.axes[n.axisOf("panels")]?.count??1)}async function Qt(n,e,t){let{layout:s}=n,o=["panels","rows","columns","colour"].map(x=>s.axisOf(x)),r=st(n),i=[{start:0,stop:r,pool:1},e,t,{start:0,stop:3,pool:1}],a=Object.fromEntries(o.map((x,M)=>[x,i[M]])),l=s.axes.map((x,M)=>i[o.indexOf(M)]?.pool??1),[c,u]=[s.selection(a),Be(n)],m=await n.engine.tile(c,l,ze(n)),d=re(ie(c).map((x,M)=>Math.ceil(x/(l[M]??1)))),[f=0,h=0,g=0,y=0]=o.map(x=>d[x]),b=(x,M,w)=>M?Math.floor(x/M)%w:0;return m&&{...m,key:u,rows:e,columns:t,panels:r,at:(x,M,w,E=0)=>x*f+M*h+w*g+E*y,place:x=>[b(x,f,r),b(x,h,U(e)),b(x,g,U(t))]}}function ot(n,e){let{setup:t,layout:s}=e,{colouring:o}=e.choices,[r,i]=[U(n.rows),U(n.columns)],a=n.rows.pool*n.columns.pool>1,{values:l,magnitudes:c,words:u}=Kt(n,t,o,a),m=o.separate&&n.panels>1,d=s.axisOf("colour")>=0,f=!(a||s.reduction||t.spread.sparse),h=d||m?void 0:nt(l,t,o,f),g=t.imaging?.range??[],y=new Map(Object.values(t.marks).map(S=>[S,tt(S)])),b=Array.from({length:n.panels},(S,L)=>{let N=(P,H=0)=>n.at(L,Math.floor(P/i),P%i,H),O=d?void 0:h??nt(Float64Array.from({length:r*i},(P,H)=>l[N(H)]??NaN),t,o,!1),z=(P,H)=>{let[D,J]=g[H]??t.spread.range;return 255*((l[N(P,H)]??0)-D)/(J-D)},C=new Uint8ClampedArray(4*r*i);for(let P=0;P<r*i;P++){let H=N(P),D=n.flags[H]??0;d&&(D|=(n.flags[N(P,1)]??0)|(n.flags[N(P,2)]??0));let J=ee(D,l[H]??NaN,t);if(J===null)continue;let ge=(J?y.get(J):O?.colour(l[H]??0))??[z(P,0),z(P,1),z(P,2)];[C[4*P],C[4*P+1],C[4*P+2],C[4*P+3]]=[...ge,J===t.marks.unstored?os:255]}return C}),x=b.map(S=>{let L=new OffscreenCanvas(i,r);return L.getContext("2d")?.putImageData(new ImageData(S,i),0,0),L}),M=s.axisOf("rows")<0,w=`${G(n.rows.pool)}\xD7${G(n.columns.pool)}`,E=ze(e)??"minimum to maximum",v=M?`${E} of each ${G(n.columns.pool)}`:`${u} in each ${w} block`,T=s.axes[s.axisOf("panels")]?.count??1,k=[a?v:`one ${M?"point":"cell"} for each ${c?"|x|":"value"}`,o.norm!=="linear"&&!M&&`${o.norm} scale`,m&&!d&&!M&&"each panel on its own scale",T>n.panels&&`the first ${n.panels} of ${G(T)} panels`];return{pictures:x,pixels:b,values:l,scale:l.some(Number.isFinite)?h:void 0,magnitudes:c||o.norm==="log",...Gt(n,l,t,!(o.image||s.reduction||ze(e))),caption:k.filter(Boolean).join("; ")}}var[Zt,rs]=[25,64],[is,en,as,tn]=[175,420,72,22],[te,ls]=[4,13];function nn(n,e,t){let s=Math.max(1,Math.round(e));return n<=s?[1,Math.floor(s/n)*n]:[Math.ceil(n/Math.max(1,Math.floor(s/t))),s]}var Fe=class{rows;columns;isLine;panels;across;title;constructor(e,t){let{layout:s,setup:o}=e,r=s.axisOf("rows"),[i,a]=[s.axes[r]?.count??1,s.use(s.axisOf("columns")).count];this.isLine=r<0,this.panels=st(e),this.title=s.axisOf("panels")<0?0:ls;let l=o.labels[r]?Math.min(en,15*i):0,c=this.panels>1||e.isImage?en*.8:Math.max(is,l),u=T=>[c/Math.ceil(this.panels/T)-this.title-te*+(this.panels>1),Math.floor((t+te)/T-te)],m=T=>{let[k,S]=u(T);return this.isLine?Math.min(k,S/4):Math.min(k/i,S/a,tn)},d=Array.from({length:this.panels},(T,k)=>this.panels-k);this.across=d.reduce((T,k)=>m(k)>m(T)?k:T);let[f,h]=u(this.across).map(Math.floor),g=Math.min(f/i,h/a,tn),[y,b]=[i*g,a*g];y<f/3&&(y=Math.max(y,Math.min(i*12,f/2))),b<Math.min(f,h)/2&&(b=Math.max(b,Math.min(a*12,h)));let x=this.isLine||e.isImage?1:2,[M,w]=nn(i,y,x),[E,v]=nn(a,this.isLine?Math.min(h,a*24):b,x);this.isLine&&(w=Math.min(as,f)),o.home&&s.isUsual&&!l&&!e.isImage&&([w,v]=o.home.size,[M,E]=[o.home.pool.at(-2)??1,o.home.pool.at(-1)??1]),this.rows=this.isLine?new Q(1,1,w,w,w):new Q(i,M,w,Math.max(w,f),Zt),this.columns=new Q(a,E,v,h,rs)}get atHome(){return this.rows.atHome&&this.columns.atHome}get#e(){return[this.columns.pixels+te,this.title+this.rows.pixels+te]}get size(){let[e,t]=this.#e;return[e*this.across-te,t*Math.ceil(this.panels/this.across)-te]}corner(e){let[t,s]=this.#e;return[e%this.across*t,Math.floor(e/this.across)*s+this.title]}locate(e,t){let[s,o]=this.#e,r=Math.min(this.across-1,Math.floor(e/s)),i=Math.max(0,Math.min(this.panels-1,Math.floor(t/o)*this.across+r)),[a,l]=this.corner(i);return[i,e-a,t-l]}zoomBy(e,t=this.columns.pixels/2,s=this.rows.pixels/2){let[o,r]=[this.rows.scale,this.columns.scale],i=e*(this.isLine||o>=Zt?r:Math.min(o,r));this.rows.zoom(i,s),this.columns.zoom(i,t)}};var sn=12,cs=n=>n.replace(/^([≤≥]?)-/,"$1\u2212");function rt(...n){return p("div",{class:"ends muted small"},...n.map(e=>p("div",{},cs(e))))}function on({scale:n,magnitudes:e}){if(!n)return[];let t=100/n.steps.length,s=n.steps.map((r,i)=>`rgb(${r}) ${i*t}% ${(i+1)*t}%`),o=p("div",{class:"bar",role:"img","aria-label":"colour bar"});return o.style.background=`linear-gradient(to top, ${s})`,[o,rt(n.top,e?"|x|":"",n.bottom)]}function rn({caption:n,legend:e}){let t=([s,o])=>p("span",{},p("span",{style:`color:${s}`},"\u25A0 "),p("span",{class:"muted"},o));return[p("span",{class:"muted"},n),...e.map(t)]}function it(n,e,t,s,o){let r=e.setup.labels[t];if(n.hidden=!r,!r)return;n.style[o==="top"?"width":"height"]||=`${Math.min(84,6.2*r.reduce((l,c)=>Math.max(l,c.length),0))+6}px`;let i=Math.ceil(sn/s.scale),a=[];for(let l=Math.ceil(s.indexAt(0)/i)*i;l<=s.indexAt(s.pixels-1);l+=i){let c=s.toPixel(l+.5),u=p("span",{style:`${o}:${c-sn/2}px`},r[e.layout.indexAt(t,l)]??"");c>=0&&c<=s.pixels&&a.push(u)}n.replaceChildren(...a)}var an=8,cn={font:"11px Menlo, Consolas, monospace",textAlign:"center",textBaseline:"middle"},at=({rows:n,columns:e})=>e.scale>=30&&n.scale>=14;function ln(n,e){return[n.toPixel(e.start),U(e)*e.pool*n.scale]}function he(n,e,t){return n.toPixel(e.start+(t+.5)*e.pool)}function un(n,e,t,s){n.beginPath(),n.arc(e,t,7,0,2*Math.PI);for(let[o,r]of[[4,"#fff"],[2,s]])Object.assign(n,{lineWidth:o,strokeStyle:r}),n.stroke()}function us(n,e,t){n.beginPath();for(let s=0;s<e+t;s+=6)n.moveTo(s,0),n.lineTo(s-t,t);Object.assign(n,{lineWidth:.7,strokeStyle:"#999",globalCompositeOperation:"destination-over"}),n.stroke(),n.globalCompositeOperation="source-over"}function ms(n,{rows:e,columns:t}){n.fillStyle="rgba(255, 255, 255, 0.35)";for(let s=Math.floor(t.start)+1;t.toPixel(s)<t.pixels;s++)n.fillRect(Math.round(t.toPixel(s)),0,1,e.pixels);for(let s=Math.floor(e.start)+1;e.toPixel(s)<e.pixels;s++)n.fillRect(0,Math.round(e.toPixel(s)),t.pixels,1)}function mn(n,e,t,s,o){let{rows:r,columns:i}=s;n.imageSmoothingEnabled=!1;for(let{tile:u,painted:m}of e){let[[d,f],[h,g]]=[ln(r,u.rows),ln(i,u.columns)];n.clearRect(h,d,g,f),n.drawImage(m.pictures[t],h,d,g,f)}let{tile:a,painted:l}=e.at(-1);if(l.legend.some(([,u])=>u.startsWith("hatched"))&&us(n,i.pixels,r.pixels),i.scale>=14&&r.scale>=14&&ms(n,s),!(o&&at(s)&&a.short)){for(let[u,m]of l.rings){let[d,f,h]=a.place(u);d===t&&un(n,he(i,a.columns,h),he(r,a.rows,f),m)}return}Object.assign(n,cn);let c=U(a.columns);for(let u=0;u<c*U(a.rows);u++){let[m,d]=[Math.floor(u/c),u%c],f=a.short[a.at(t,m,d)]??"";if(n.measureText(f).width>i.scale-2)continue;let[h=0,g=0,y=0,b=0]=l.pixels[t]?.subarray(4*u,4*u+4)??[];n.fillStyle=.3*h+.59*g+.11*y>140?"#111":"#fff",b<255&&(n.fillStyle=Y),n.fillText(f,he(i,a.columns,d),he(r,a.rows,m)+.5)}}function pn({tile:n,painted:e},t,{spread:s}){let[o=NaN,r=NaN]=[n.low[t],n.high[t]];return Number.isNaN(e.values[t])?s.sparse&&!n.flags[t]?[0,0]:[NaN,NaN]:[o>=(s.fillBelow??-1/0)?o:r,r]}function dn(n,e){let t=[1/0,-1/0];for(let s=0;s<n.tile.high.length;s++){let[o,r]=pn(n,s,e);o<t[0]&&(t[0]=o),r>t[1]&&(t[1]=r)}return t}function hn(n,e,t,s,o,[r,i]){let{tile:a,painted:l}=e,[{columns:c},u,m]=[s,s.rows.pixels,U(a.columns)],d=a.columns.pool*c.scale,f=Array.from({length:m},(w,E)=>a.at(t,0,E)),h=w=>i>r?(w-r)/(i-r):w*0+.5,g=f.map(w=>pn(e,w,o).map(h)),y=w=>g[w]?.[1]??NaN,b=w=>he(c,a.columns,w),x=(w=0)=>u-an-w*(u-2*an);n.globalAlpha=d>8?.45:1,f.forEach((w,E)=>{let v=ee(a.flags[w]??0,y(E),o);v!==void 0&&(n.fillStyle=v??"rgba(128, 128, 128, 0.3)",n.fillRect(b(E)-Math.max(d,1.5)/2,0,Math.max(d,1.5),u))});let M=o.marks.ink;Object.assign(n,{globalAlpha:1,fillStyle:M,strokeStyle:M,lineJoin:"round"}),n.lineWidth=d<3?1:1.5;for(let w=0,E=0;w<m;w=++E)if(!Number.isNaN(y(w))){for(;!Number.isNaN(y(E+1));)E++;n.beginPath();for(let v=w;v<=E;v++)n.lineTo(b(v),x(y(v)));for(let v=E;v>=w;v--)n.lineTo(b(v),x(g[v]?.[0]));n.fill(),n.stroke();for(let v=w;v<=E&&(d>=8||w===E);v++)n.beginPath(),n.arc(b(v),x(y(v)),2.2,0,2*Math.PI),n.fill()}Object.assign(n,cn,{fillStyle:Y}),f.forEach((w,E)=>{let v=a.short?.[w];if(!v||d<30||n.measureText(v).width>d-2)return;let T=Number.isNaN(y(E))?.5:y(E),k=T>.85||T>.15&&(y(E-1)+y(E+1))/2>T;n.fillText(v,b(E),x(T)+(k?12:-11))});for(let[w,E]of d<30?l.rings:[]){let[v,,T]=a.place(w),[k=NaN,S=NaN]=g[T]??[];v===t&&un(n,b(T),x(Number.isNaN(S)?.5:S>=1-k?S:k),E)}}function fn(n,e,t,{rows:s,columns:o}){if(o.scale<5||s.scale<5)return;let[r,i]=[o.toPixel(t),s.toPixel(e)];for(let[a,l]of[[1.5,"#fff"],[.5,"#111"]])Object.assign(n,{lineWidth:1,strokeStyle:l}),n.strokeRect(r+a,i+a,o.scale-2*a,s.scale-2*a)}var _e=class{element=p("div",{class:"readout",role:"tooltip",hidden:""});#e;#s;#n;#t="";constructor(e){this.#e=e,this.#s=R(async()=>{let t=this.#n,s=t&&await e.engine.probe(t);if(!s||t!==this.#n)return;let o=e.name(t);if(!s.index)return this.#o(o,"zoom in for values");let r=_(t,s.index),i=e.name(e.only(r)),a=s.note??(i===o?"":`stands out in ${o}`);this.#o(`${i} = ${s.text}`,e.labelsAt(r),a)})}show(e,t,s,o){let r=this.#e.name(e);if(this.element.hidden=!1,`${r} ${t}`!==this.#t){this.#t=`${r} ${t}`,this.#n=t===void 0?e:void 0;let i=_(e,e.start.map(()=>0));this.#n?this.#o(r):this.#o(`${r} = ${t}`,this.#e.labelsAt(i)),this.#n&&this.#s()}this.element.style.left=`${s}px`,this.element.style.top=`${o}px`,this.#r()}hide(){this.element.hidden=!0,this.#n=void 0,this.#t=""}#o(e,...t){let{reduction:s}=this.#e.layout,o=[...t,s?`${s==="max"?"max |x|":s} over the slices`:""];this.element.replaceChildren(p("code",{},e),...o.filter(Boolean).map(r=>p("div",{},r))),this.#r()}#r(){this.element.style.margin="0";let[e,t]=[this.#e.session.card,this.element].map(s=>s.getBoundingClientRect());!e||!t||(this.element.style.margin=`${Math.max(0,e.top-t.top)}px 0 0 ${-Math.max(0,t.right-e.right)}px`)}};var gn=.3,ps="Drag to pan. To zoom: double-click, Ctrl and the wheel, or the + and - keys.",je=class{element;caption=p("div",{class:"row"});geometry;form;onChange=()=>{};drifted=!1;#e;#s=p("canvas",{tabindex:"0",role:"img","aria-label":ps,"aria-busy":"true"});#n=p("div",{class:"scale"});#t=[p("div",{class:"ticks down"}),p("div",{class:"ticks along"})];#o;#r=R(()=>this.#w());#i;#a;#u;#m=[0,1];#l;#c=!1;#p=0;constructor(e,t){this.#e=e,this.form=`${e.layout.form} ${e.isImage}`,this.geometry=new Fe(e,t);let s=e.choices.viewport;for(let r of s?.form===this.form?["rows","columns"]:[])this.geometry[r].zoom(s?.[r][0]??0,0),this.geometry[r].moveTo(s?.[r][1]??0);this.#o=new _e(e);let o=p("div",{class:"pane"},this.#s,this.#n,this.#o.element);this.element=p("div",{class:"ticked"},...this.#t,o),Se(this.#s,this),this.refresh()}get hasDrawn(){return!!this.#u}get visible(){let{rows:e,columns:t}=this.geometry,s=o=>({start:o.indexAt(0),stop:o.atHome?o.size:o.indexAt(o.pixels-.5)+1});return this.#d({rows:s(e),columns:s(t)})}refresh(){let{rows:e,columns:t}=this.geometry,s=o=>[o.atHome?0:o.scale,o.start];this.#e.choices.viewport={form:this.form,rows:s(e),columns:s(t)},this.#s.ariaBusy="true",this.#r(),this.#h()}recolour(){let e=t=>t&&{tile:t.tile,painted:ot(t.tile,this.#e)};[this.#i,this.#a]=[e(this.#i),e(this.#a)],this.refresh()}jump(){let[,e=0,t=0]=this.#b()??[];for(let[s,o]of[[this.geometry.rows,e],[this.geometry.columns,t]])s.zoom(1/0,0),s.centre(o);this.#l=void 0,this.#c=!0,this.refresh()}zoomBy(e,t,s){let[,...o]=t===void 0?[]:this.geometry.locate(t,s??0);this.geometry.zoomBy(e,...o),this.refresh()}panBy(e,t){let{rows:s,columns:o}=this.geometry;s.moveTo(s.start+t/s.scale),o.moveTo(o.start+e/o.scale),this.refresh()}reset(){this.#c=!1,this.zoomBy(0)}pointAt(e){this.#l=e,this.#c=!1,this.#h()}async pick(e,t){let[s,o]=[this.#e,this.#u],r=o&&this.#y(this.#g([e,t]),o),i=r&&await s.engine.probe(r);if(!i?.index||!r)return;s.cursor=_(r,i.index);let a=new Array(s.setup.rank).fill(0);for(let[l,c]of s.setup.axes.entries())a[c]=s.cursor[l]??null;s.session.link.state?.set("clicked",a),this.#h()}#d(e){let{layout:t}=this.#e,s=Object.entries(e).map(([o,r])=>[t.axisOf(o),r]);return t.selection(Object.fromEntries(s))}#g([e,t]){let[s,...o]=this.geometry.locate(e,t);return[s,this.geometry.rows.indexAt(o[1]),this.geometry.columns.indexAt(o[0])]}#b(){let{cursor:e,layout:t}=this.#e,s=t.axes.every((r,i)=>r.role!=="slider"||r.index===e?.[i]),o=["panels","rows","columns"].map(r=>{let i=t.axisOf(r);return i<0?0:t.position(i,e?.[i]??-1)});return e&&s&&!o.includes(void 0)?o:void 0}#y([e,t,s],{tile:o}){let r=(i,{size:a},{pool:l})=>{let c=i-i%l;return{start:c,stop:Math.min(a,c+l)}};return this.#d({panels:{start:e,stop:e+1},rows:r(t,this.geometry.rows,o.rows),columns:r(s,this.geometry.columns,o.columns)})}#x(e){let{rows:t,columns:s}=this.geometry,o=e?.tile;return o?.key===Be(this.#e)&&t.isCoveredBy(o.rows)&&s.isCoveredBy(o.columns)}get#f(){let e=this.#e;return!e.session.signal.aborted&&this.form===`${e.layout.form} ${e.isImage}`}async#w(){let{atHome:e,rows:t,columns:s,panels:o}=this.geometry,r=e?this.#i:this.#a,i=at(this.geometry)&&!r?.tile.short&&o===1;if(!this.#f||this.#x(r)&&!i)return;let a=await Qt(this.#e,t.stretch(gn),s.stretch(gn));if(!a||!this.#f)return;let l={tile:a,painted:ot(a,this.#e)};e?this.#i=l:this.#a=l,this.drifted||=!!a.drifted,this.#h()}#h(){this.#p||=requestAnimationFrame(()=>{this.#p=0,this.#f&&(this.#v(),this.onChange())})}#v(){let[e,t,s]=[this.#e,this.geometry,this.#s],o=[this.#i,t.atHome?void 0:this.#a].filter(g=>g!==void 0),r=o.filter(({tile:g})=>g.key===Be(e)),i=r.length?r:o.slice(-1),[a,l]=[i.at(-1),this.#x(i.at(-1))];s.classList.toggle("outdated",!l),s.classList.toggle("zoomed",!t.atHome),s.ariaBusy=String(!l);let c=W(s,...t.size),[u,m,d]=["rows","columns","panels"].map(g=>e.layout.axisOf(g));if(it(this.#t[0],e,t.panels>1?-1:u,t.rows,"top"),it(this.#t[1],e,t.panels>1?-1:m,t.columns,"left"),!c||!a)return;a!==this.#u&&this.#M(a);let f=this.#l&&this.#g(this.#l),h=this.#b();for(let g=0;g<t.panels;g++){if(c.save(),c.translate(...t.corner(g)),c.beginPath(),c.rect(0,-t.title,t.columns.pixels,t.title+t.rows.pixels),c.clip(),t.title){let y=e.layout.indexAt(d,g);Object.assign(c,{font:"10px system-ui, sans-serif",fillStyle:Y}),c.fillText(e.label(d,y)??String(y*(e.factors[d]??1)),0,-3),c.beginPath(),c.rect(0,0,t.columns.pixels,t.rows.pixels),c.clip()}t.isLine?hn(c,a,g,t,e.setup,this.#m):mn(c,i,g,t,e.layout.axisOf("colour")<0);for(let y of t.isLine?[]:[h,f])y?.[0]===g&&fn(c,y[1],y[2],t);c.restore()}this.#S(f??(this.#c?h:void 0),l?a:void 0)}#M(e){let{setup:t}=this.#e;if(this.#u=e,this.caption.replaceChildren(...rn(e.painted)),!this.geometry.isLine){this.#n.replaceChildren(...on(e.painted));return}this.#m=dn(e,t);let[s,o]=this.#m,r=[o,s].map(i=>F(t.spread,i,X(s,o,3)));this.#n.replaceChildren(...o>=s?[rt(...r)]:[])}#S(e,t){let{rows:s,columns:o}=this.geometry,[r=0,i=0,a=0]=e??[],[l,c]=[o.toPixel(a+1),s.toPixel(i+.5)],u=this.#l||l>0&&l<=o.pixels+1&&c>0&&c<=s.pixels;if(!e||!t||!u){this.#o.hide();return}let{tile:m}=t,d=(b=0)=>m.exact?.[m.at(r,i-m.rows.start,a-m.columns.start,b)],f=this.#e.layout.axisOf("colour")>=0,[h,g]=this.geometry.corner(r),y=f&&d()?[0,1,2].map(d).join(", "):d();this.#o.show(this.#y(e,t),y,h+l+6,g+Math.min(c,s.pixels))}};function bn(n,e,{pool:t,columns:s,gap:o}){let{shape:r}=e.setup,i=n.querySelector(".nbt-picture"),a=i.querySelector("img"),l=t.map((y,b)=>Math.ceil((r[b]??1)/y)),c=l.reduce((y,b)=>y*b,1),u=Math.ceil(c/s),[m,d]=["width","height"].map(y=>Number(a.getAttribute(y))),[f,h]=[(m+o)/s,(d+o)/u],g=p("div",{class:"nbt-open-panel",style:"position:absolute;outline:2px solid #2f6fb7;border-radius:1px;pointer-events:none"});return i.append(g),Object.assign(i.style,{position:"relative",cursor:"pointer",width:"fit-content"}),a.addEventListener("click",y=>{let b=Math.floor(y.offsetX*m/a.clientWidth/f),x=Math.floor(y.offsetY*d/a.clientHeight/h)*s+b;if(x>=c)return;let M={};for(let w=l.length-1;w>=0;w--){let[E=1,v=1,T=1]=[l[w],t[w],r[w]],k=x%E*v;M[w]={start:k,stop:Math.min(T,k+v)},x=Math.floor(x/E)}ds(e,M)}),y=>{let b=y.reduce((M,w,E)=>M*(l[E]??1)+Math.floor(w/(t[E]??1)),0),x=(M,w)=>`${100*M/w}%`;Object.assign(g.style,{left:x(b%s*f,m),top:x(Math.floor(b/s)*h,d),width:x(f-o,m),height:x(h-o,d)})}}async function ds(n,e){let t=n.layout.selection(e),s=r=>{for(let[i,a]of n.layout.axes.entries())a.index=r[i]??0;n.tell("layout")};if(s(t.start),t.count.slice(0,-2).every(r=>r===1))return;let o=(await n.engine.probe(t))?.index;o&&String(n.layout.selection().start)===String(t.start)&&s(_(t,o))}var[hs,fs,gs]=[576,320,80];function yn(n){let{session:e,setup:t,choices:s}=n,{card:o,signal:r}=e,i=o.querySelector(":scope > .nbt-figure"),[a,l]=i.children;[a.slot,l.slot]=["drawing","caption"];let[c,u]=[p("slot",{name:"drawing"}),p("slot",{name:"caption"})],m=t.shape.length>2,d=()=>m&&!!t.panels&&n.layout.isUsual&&!n.isImage,f=()=>Math.max(120,Math.min(hs,(i.clientWidth||1/0)-gs)),h=()=>d()?Math.min(fs,f()):f(),g=m&&t.panels?bn(a,n,t.panels):void 0,[y,b,x,M]=[p("div",{class:"panel tools-above"}),Bt(n),p("div"),p("div",{class:"row small"})],w=p("div",{class:"slice"},x),E=p("div",{class:"beside"},c,w),v=I(i,y,E,u,M,Jt(n)).shadowRoot,[T,k]=[p("code"),p("span")],S=p("span",{class:"warning"},t.local?.note??""),L,N=0,$=()=>{let ce=!!(!m&&t.home&&n.layout.isUsual&&!n.isImage&&s.colouring.pooling==="largest"&&L.geometry.atHome&&s.colouring.norm==="linear"),De=!L.hasDrawn&&N===1&&!d();c.hidden=!(d()||De),x.hidden=De,u.hidden=!(d()||ce||De),L.caption.hidden=T.hidden=ce,T.textContent=n.name(L.visible),k.hidden=!t.current,k.className=L.drifted?"warning":"muted",k.textContent=L.drifted?"current values, changed since this card":ce?"zoom shows current values":"current values"},O=()=>{N++,L=new je(n,h()),L.onChange=$,x.replaceChildren(L.element),M.replaceChildren(L.caption,T,k,S),$()},z=()=>n.name(n.layout.selection()),C=()=>{L?.form===`${n.layout.form} ${n.isImage}`?L.refresh():O(),g?.(n.layout.axes.slice(0,-2).map(ce=>ce.index));let q=s.exploring||!d()?y:w;b.parentNode!==q&&q.prepend(b),d()?E.after(u,M):M.parentNode!==w&&w.append(u,M),e.link.state?.set("selection",z())},P,H=A("explore","explore",()=>{s.exploring=!s.exploring,D(),n.tell("layout")}),D=()=>{if(H.ariaPressed=String(s.exploring),!s.exploring)return[P?.toolbar,P?.beside,P?.below].forEach(q=>{q?.remove()});P??=Xt(n,f),y.append(P.toolbar),E.append(P.beside),v?.append(P.below)},J=p("span",{class:"zoom"},A("\u2212","zoom out",()=>L.zoomBy(1/3)),A("+","zoom in",()=>L.zoomBy(3)),A("fit","show the whole slice",()=>L.reset()),H);o.firstElementChild?.append(I(p("span"),J));let ge=()=>{let q=e.link.state?.get("selection");typeof q=="string"&&q&&q!==z()&&(S.textContent=Qe(n,q))};ge(),e.link.state?.onChange("selection",ge,r),n.on(["layout"],C),n.on(["colour"],()=>L.recolour()),n.on(["jump"],()=>L.jump()),o.addEventListener("pointerleave",()=>L.pointAt(),{signal:r}),D(),C();let lt=new ResizeObserver(()=>{i.clientWidth&&Math.abs(f()-ct)>8&&(ct=f(),O())}),ct=f();lt.observe(i),r.addEventListener("abort",()=>lt.disconnect())}async function xn(n,e){let{card:t}=n,s=e.picture&&await He.open(n,e.picture);if(n.signal.aborted)return;s&&yn(s);let o=t.firstElementChild,r=At(n),i=e.sequences?Lt(n,e.sequences):void 0,a=t.querySelector(".nbt-tree");a&&i&&ve(n,a,i);let l=({children:[c,...u],index:m})=>{c===void 0?s?.jumpTo(m.map((d,f)=>Math.floor(d/(s.factors[f]??1)))):/^\d+$/.test(c)?i?.(Number(c)).goTo({children:u,index:m}):r.get(c)?.().goTo({children:u,index:m})};return o.querySelectorAll(".nbt-finding").forEach((c,u)=>{let m=e.findings[u];m&&j(c,"jump to it",()=>l(m))}),e.unfinished&&o.append(I(p("span"),Tt(n))),l}var wn=Symbol.for("nbtensor.mounted");function fe(n,e){n[wn]?.stop();for(let g of n.querySelectorAll(".nbt-status"))g.remove();let t=n.innerHTML,s,o=!1,r=new AbortController,i,a=new Map,l=p("div",{class:"nbt-status",role:"status",style:"font-size:11px;line-height:16px;color:#b47300"}),c=g=>{l.textContent=g,l.parentNode!==n&&n.append(l)},u=g=>{o||(o=!0,r.abort(),s?.abort(),s&&(n.innerHTML=t),n.classList.remove("nbt-live"),g?c(g):l.remove())},m=async(g,y)=>{let b=x=>!o&&(s||n.matches(":hover"))&&c(x);try{let x=await e.request(g,y,b);return o?void 0:(l.textContent="",x)}catch(x){if(!(x instanceof V))throw x;x.final?u(x.message):o||c(x.message);return}},d=(g,y)=>{let b=fe(g,{request:(x,M={},w)=>e.request("child",{key:y,method:x,params:M},w)});return s?.signal.addEventListener("abort",()=>b.stop()),b},f=async(g="open",y)=>{let b=await m(g,y);if(!b)return;b.card&&(t=bs(b.card)),(s||b.card)&&(n.innerHTML=t),s?.abort(),s=new AbortController;let x={card:n,signal:s.signal,choices:a,link:e,ask:m,reopen:f,child:d};b.kind==="memory"?Et(x,b):i=await xn(x,b),o||n.classList.add("nbt-live")},h=f();return e.state?.onChange("_opening",R(f),r.signal),n[wn]={stop:u},{stop:u,goTo:g=>{h.then(()=>i?.(g))}}}function bs(n){let e=p("template");return e.innerHTML=n,e.content.firstElementChild?.innerHTML??""}function vi(n,e){for(let t of document.getElementsByClassName(n))fe(t,mt(e))}var Mi=()=>{let n;return{initialize({model:e}){let t=new AbortController;return n=new be(e,t.signal),e.get("_token")&&pt(n,e.get("_token"),fe,t.signal),()=>t.abort()},render({model:e,el:t}){return dt(n,t,e,fe)}}};export{Mi as default,vi as embed};
